package debug

import "github.com/kermes-db/kermes/server/command"

// protocol sends the samples that client libraries' tests expect from Redis.
func (h handlers) protocol(c *command.Call) error {
	const elements = 3
	w := c.Reply
	counting := func() {
		for i := range int64(elements) {
			w.Int(i)
		}
	}
	var word command.Keyword
	switch kind := string(word.Of(c.Args[2])); kind {
	case "string":
		w.BulkString("Hello World")
	case "integer":
		w.Int(12345)
	case "double":
		w.Double(3.141)
	case "bignum":
		w.BigNumber("1234567999999999999999999999999999999")
	case "null":
		w.Null()
	case "true", "false":
		w.Bool(kind == "true")
	case "verbatim":
		w.Verbatim("txt", []byte("This is a verbatim\nstring"))
	case "array":
		w.Array(elements)
		counting()
	case "set":
		w.Set(elements)
		counting()
	case "map":
		w.Map(elements)
		for i := range int64(elements) {
			w.Int(i)
			w.Bool(i == 1)
		}
	case "attrib":
		if w.Protocol() == 3 {
			w.Attribute(1)
			w.BulkString("key-popularity")
			w.Array(2)
			w.BulkString("key:123")
			w.Int(90)
		}
		w.BulkString("Some real reply following the attribute")
	case "push":
		if w.Protocol() == 2 || h.Client().Conn == nil {
			return command.Error("ERR RESP2 is not supported by this command")
		}
		w.BulkString("Some real reply following the push reply")
		push := h.Client().Push()
		push.Push(2)
		push.BulkString("server-cpu-usage")
		push.Int(42)
	default:
		return command.Error("ERR Wrong protocol type name. Please use one of the following: " +
			"string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false")
	}
	return nil
}
