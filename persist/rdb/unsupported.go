package rdb

import (
	"errors"
	"fmt"

	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/store"
)

// loadValue is Key.Load with every error left in r, and a module's type named.
func loadValue(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	if code == rdbcodec.TypeModule2 || code == rdbcodec.TypeModulePreGA {
		r.Fail(fmt.Errorf("values of the module type %q are %w", rdbcodec.ModuleName(r.Length()), ErrUnsupported))
		return
	}
	if err := k.Load(code, r); err != nil && r.Err() == nil {
		r.Fail(fmt.Errorf("values of type %s are %w", code.Describe(r.Format), ErrUnsupported))
	}
}

// ErrUnsupported is wrapped by the errors for sound data that a store cannot hold.
// Such data is never passed over, since the next save would lose it.
var ErrUnsupported = errors.New("not supported")

// refuseRecord fails r for a code that is neither a type nor an opcode that can be loaded.
func refuseRecord(r *rdbcodec.Reader, code rdbcodec.Code) {
	switch {
	case code < rdbcodec.OpKeyMeta:
		r.Corrupt(code.Describe(r.Format))
	case code == rdbcodec.OpModuleAux:
		r.Fail(fmt.Errorf("the data of the module type %q is %w", rdbcodec.ModuleName(r.Length()), ErrUnsupported))
	case code == rdbcodec.OpKeyMeta && !r.Format.Valkey():
		for classes := r.Count(); classes > 0 && r.Err() == nil; classes-- {
			const classBytes = 4
			r.Raw(classBytes)
			skipModuleItems(r)
		}
		r.Byte()
		r.Fail(fmt.Errorf("key %s: %s is %w", rdbcodec.Quote(r.String()), code.Describe(r.Format), ErrUnsupported))
	default:
		r.Fail(fmt.Errorf("a %s is %w", code.Describe(r.Format), ErrUnsupported))
	}
}

func skipModuleItems(r *rdbcodec.Reader) {
	const end, signed, unsigned, float, double, text = 0, 1, 2, 3, 4, 5
	for tag := r.Length(); tag != end; tag = r.Length() {
		switch tag {
		case signed, unsigned:
			r.Length()
		case float:
			r.Raw(4)
		case double:
			r.Raw(8)
		case text:
			r.SkipString()
		default:
			r.Corrupt("invalid module data")
		}
	}
}
