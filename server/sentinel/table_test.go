package sentinel

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/kermes-db/kermes/server/command"
)

func TestAMissingCommandIsNamed(t *testing.T) {
	_, err := new(Shell).Families(command.Family{Specs: []*command.Spec{{Name: "acl"}, {Name: "client"}, {Name: "get"}}})
	assert.ErrorContains(t, err, "needs: auth, command, hello")
}
