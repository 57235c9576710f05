package scripting

// Replies to Lua values, and back.

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/kermes-db/kermes/encoding/resp"
	"github.com/kermes-db/kermes/scripting/numeric"
	"github.com/kermes-db/kermes/scripting/table"
	"github.com/kermes-db/kermes/scripting/vm"
)

// replyDepthMax is where Redis ends a reply that contains itself.
const replyDepthMax = 7995

// elementBytes is about what a value costs on either side, beyond its text.
const elementBytes = 32

// The fields that make a table stand for a reply other than an array.
var (
	fieldErr       = table.NewName("err")
	fieldOK        = table.NewName("ok")
	fieldDouble    = table.NewName("double")
	fieldBigNumber = table.NewName("big_number")
	fieldVerbatim  = table.NewName("verbatim_string")
	fieldMap       = table.NewName("map")
	fieldSet       = table.NewName("set")

	fieldFormat = table.NewName("format")
	fieldString = table.NewName("string")
	// fieldCounted marks an error that INFO has counted, as a command's.
	fieldCounted = table.NewName("ignore_error_stats_update")
)

func wrap(m *vm.Machine, field *table.Name, value lua.LValue) lua.LValue {
	t := table.New(m, 0, 1)
	t.SetField(m, field, value)
	return t
}

// readValue returns the next reply on the tape.
func (e *Engine) readValue() lua.LValue {
	m, c := e.m, &e.caller
	token := c.tape.At(c.at)
	c.at++
	m.Allocate(elementBytes + len(token.Bytes))
	switch count := int(token.Int); token.Kind {
	case resp.KindBulk:
		return lua.LString(token.Bytes)
	case resp.KindInt:
		return table.Integer(count)
	case resp.KindStatus:
		if string(token.Bytes) == "OK" {
			return wrap(m, fieldOK, lua.LString("OK")) // A constant needs no memory.
		}
		return wrap(m, fieldOK, lua.LString(token.Bytes))
	case resp.KindError:
		t := errorTable(m, string(token.Bytes), 2)
		t.SetField(m, fieldCounted, lua.LTrue)
		return t
	case resp.KindNull:
		if c.writer.Protocol() == 2 {
			return lua.LFalse
		}
		return nil
	case resp.KindBool:
		return lua.LBool(count != 0)
	case resp.KindDouble:
		return wrap(m, fieldDouble, lua.LNumber(token.Float))
	case resp.KindBigNumber:
		return wrap(m, fieldBigNumber, lua.LString(token.Bytes))
	case resp.KindVerbatim:
		format, text, _ := strings.Cut(string(token.Bytes), ":")
		t := table.New(m, 0, 2)
		t.SetField(m, fieldString, lua.LString(text))
		t.SetField(m, fieldFormat, lua.LString(format))
		return wrap(m, fieldVerbatim, t)
	case resp.KindMap:
		return wrap(m, fieldMap, e.readPairs(count, e.readValue))
	case resp.KindSet:
		return wrap(m, fieldSet, e.readPairs(count, func() lua.LValue { return lua.LTrue }))
	case resp.KindAttribute: // Scripts do not see attributes.
		e.readPairs(count, e.readValue)
		return e.readValue()
	default:
		return e.readList(count)
	}
}

func (e *Engine) readList(count int) lua.LValue {
	room := count
	if e.caller.writer.Protocol() == 3 {
		room = 0 // Nulls leave holes, and then # depends on how the table grew.
	}
	list := table.NewList(e.m, room)
	for i := range count {
		list.SetAt(e.m, i+1, e.readValue())
	}
	return list
}

func (e *Engine) readPairs(count int, value func() lua.LValue) lua.LValue {
	t := table.New(e.m, 0, 0)
	for range count {
		e.m.RawSet(t, e.readValue(), value())
	}
	return t
}

func (e *Engine) replyError(text string, counted bool) {
	e.run.reply.Error(text)
	e.run.failed = true
	if !counted {
		e.host.CountError(text)
	}
}

// writeValue writes a value as the run's reply. No metamethod is consulted.
func (e *Engine) writeValue(value lua.LValue, depth int) {
	reply := e.run.reply
	e.m.Allocate(elementBytes)
	if depth >= replyDepthMax {
		e.replyError("ERR reached lua stack limit", false)
		return
	}
	switch value := value.(type) {
	case lua.LString:
		e.m.Allocate(len(value))
		reply.BulkString(string(value))
	case lua.LNumber:
		reply.Int(numeric.Int64(float64(value)))
	case lua.LBool:
		if e.caller.writer.Protocol() == 3 {
			reply.Bool(bool(value))
		} else if value {
			reply.Int(1)
		} else {
			reply.Null()
		}
	case *table.Table:
		// Once the client's buffer has overflowed, the rest would only take time.
		if !reply.Overflowed() && !e.writeTagged(value, depth) {
			e.writeList(value, depth)
		}
	default:
		reply.Null()
	}
}

func (e *Engine) writeList(list *table.Table, depth int) {
	count := 0
	for list.At(count+1) != nil {
		count++
	}
	e.run.reply.Array(count)
	for i := range count {
		e.writeValue(list.At(i+1), depth+1)
	}
}

// text returns a field that is a string.
func (e *Engine) text(t *table.Table, field *table.Name) (string, bool) {
	text, ok := t.Field(field).(lua.LString)
	e.m.Allocate(len(text))
	return string(text), ok
}

// writeTagged writes a table that stands for something other than an array, if it does.
func (e *Engine) writeTagged(t *table.Table, depth int) bool {
	reply := e.run.reply
	if _, ok := e.text(t, fieldErr); ok {
		e.replyError(errorText(t))
	} else if status, ok := e.text(t, fieldOK); ok {
		reply.Status(numeric.UpToNUL(status))
	} else if value, ok := t.Field(fieldDouble).(lua.LNumber); ok {
		reply.Double(float64(value))
	} else if digits, ok := e.text(t, fieldBigNumber); ok {
		reply.BigNumber(strings.ReplaceAll(strings.ReplaceAll(digits, "\r", " "), "\n", " "))
	} else if format, text, ok := e.verbatim(t); ok {
		reply.Verbatim(format, []byte(text))
	} else if pairs, ok := t.Field(fieldMap).(*table.Table); ok {
		count, _, _ := pairs.Census(e.m)
		reply.Map(count)
		for key, value := range pairs.All {
			e.writeValue(key, depth+1)
			e.writeValue(value, depth+1)
		}
	} else if members, ok := t.Field(fieldSet).(*table.Table); ok {
		count, _, _ := members.Census(e.m)
		reply.Set(count)
		for member := range members.All {
			e.writeValue(member, depth+1)
		}
	} else {
		return false
	}
	return true
}

func (e *Engine) verbatim(t *table.Table) (format, text string, ok bool) {
	if t, ok = t.Field(fieldVerbatim).(*table.Table); ok {
		if format, ok = e.text(t, fieldFormat); ok {
			text, ok = e.text(t, fieldString)
		}
	}
	return numeric.UpToNUL(format), text, ok
}
