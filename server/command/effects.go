package command

// One stream of effects feeds the log and every replica, whatever server that
// is. So an effect is the oldest command that does exactly the same on Redis 8.8,
// Valkey 9 and Redis 7.0, or failing that on Redis 7.4. A command whose outcome
// may differ between them is propagated as its outcome.

import (
	"github.com/kermes-db/kermes/persist/spell"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/event"
)

// Propagating reports whether anyone reads the effects, for those that take work to make.
func (c *Call) Propagating() bool { return c.DB.Store().Effects.Active() }

// PropagateValue gives, as the effect, all that a key now holds. It is for a
// command that has built the whole value, and so has done as much work already.
func (c *Call) PropagateValue(name []byte) {
	if !c.Propagating() {
		return
	}
	var k store.Key
	if k.Open(c.DB, name, store.EvenExpired); !k.Exists() || k.Type() != store.TypeString {
		c.PropagateAs("DEL").Arg(name)
	}
	if k.Exists() {
		speller := spell.Speller{Emit: func(name string, args ...[]byte) { c.PropagateAs(name).Args(args) }}
		speller.Spell(&k)
	}
}

// StoreOwnResult is StoreResult for a result that another server might not arrive at.
func (c *Call) StoreOwnResult(destination []byte, result *store.Key, length int, class event.Class, eventName string) error {
	changes := c.DB.Store().Changes()
	err := c.StoreResult(destination, result, length, class, eventName)
	if c.DB.Store().Changes() != changes {
		c.PropagateValue(destination)
	}
	return err
}
