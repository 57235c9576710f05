package syntax

import (
	"fmt"
	"slices"
)

// Limits of Lua 5.1.
const (
	levelsMax   = 199 // Nested blocks and expressions.
	localsMax   = 200 // Live in one function.
	upvaluesMax = 60  // In one function.
)

// tokenBytes is about what a token costs by the time it is compiled.
const tokenBytes = 128

// A Meter is told of memory before it is allocated. It refuses by panicking.
type Meter interface {
	Allocate(bytes int)
}

type parser struct {
	lexer
	meter    Meter
	tracer   Tracer // Nil for none.
	token    token
	lastLine int // Where the previous token ended.
	levels   int
	scope    *scope
	settled  Expr // The last read that settle saw.
}

// A scope is a function that is being parsed.
type scope struct {
	function *Function
	outer    *scope
	locals   []*Local // Those in sight, oldest first.
	arg      *Local
	loops    int
}

// Parse returns a chunk as a vararg function. Its error is an *Error.
func Parse(meter Meter, source string) (*Function, error) { return ParseTraced(meter, source, nil) }

// A Tracer returns the function that is to be called before a line, with the values of the named local variables.
type Tracer func(line int, names []string) Expr

// ParseTraced is Parse with those calls added.
func ParseTraced(meter Meter, source string, tracer Tracer) (chunk *Function, err error) {
	defer Catch(&err)
	chunk = &Function{IsVararg: true}
	p := &parser{lexer: lexer{source: source, line: 1}, meter: meter, tracer: tracer, scope: &scope{function: chunk}}
	p.next()
	chunk.Body = p.statements()
	p.check(tokenEnd)
	return chunk, nil
}

// Catch, when deferred, turns a panic with an *Error into a result.
func Catch(err *error) {
	switch caught := recover().(type) {
	case nil:
	case *Error:
		*err = caught
	default:
		panic(caught)
	}
}

func (p *parser) next() {
	p.meter.Allocate(tokenBytes)
	p.lastLine = p.line
	p.token = p.scan()
}

func (p *parser) unexpected(message string) { p.fail(message, p.token.shown()) }

func (p *parser) accept(kind string) bool {
	if p.token.kind != kind {
		return false
	}
	p.next()
	return true
}

func (p *parser) check(kind string) {
	if p.token.kind != kind {
		p.unexpected("'" + kind + "' expected")
	}
}

func (p *parser) expect(kind string) {
	p.check(kind)
	p.next()
}

// expectClosing is expect for a token that closes one on an earlier line.
func (p *parser) expectClosing(kind, opening string, line int) {
	if p.token.kind != kind && line != p.line {
		p.unexpected(fmt.Sprintf("'%s' expected (to close '%s' at line %d)", kind, opening, line))
	}
	p.expect(kind)
}

func (p *parser) name() string {
	name := p.token.text
	p.expect(tokenName)
	return name
}

func (p *parser) descend() {
	if p.levels++; p.levels > levelsMax {
		panic(&Error{p.line, "chunk has too many syntax levels"})
	}
}

func (p *parser) limitError(function *Function, limit int, what string) {
	subject := "main function"
	if function.Line > 0 {
		subject = fmt.Sprintf("function at line %d", function.Line)
	}
	panic(&Error{p.line, fmt.Sprintf("%s has more than %d %s", subject, limit, what)})
}

// declare adds a local to those that its statement will bring into sight.
func (p *parser) declare(pending []*Local, name string) []*Local {
	if len(p.scope.locals)+len(pending) >= localsMax {
		p.limitError(p.scope.function, localsMax, "local variables")
	}
	return append(pending, &Local{Name: name, Owner: p.scope.function})
}

func (p *parser) reveal(locals []*Local) { p.scope.locals = append(p.scope.locals, locals...) }

// resolve returns the local that name means in a scope, or nil for a global.
func (p *parser) resolve(s *scope, name string) *Local {
	if s == nil {
		return nil
	}
	for _, local := range slices.Backward(s.locals) {
		if local.Name == name {
			if local == s.arg {
				s.function.Arg = local
			}
			return local
		}
	}
	local := p.resolve(s.outer, name)
	if local != nil && !slices.Contains(s.function.Upvalues, local) {
		if len(s.function.Upvalues) == upvaluesMax {
			p.limitError(s.function, upvaluesMax, "upvalues")
		}
		local.Captured = true
		s.function.Upvalues = append(s.function.Upvalues, local)
	}
	return local
}

func (p *parser) atBlockEnd() bool {
	switch p.token.kind {
	case "else", "elseif", "end", "until", tokenEnd:
		return true
	}
	return false
}

func (p *parser) statements() (body []Stmt) {
	p.descend()
	for last, traced := false, 0; !last && !p.atBlockEnd(); {
		if p.tracer != nil && p.line != traced {
			body, traced = append(body, p.trace()), p.line
		}
		last = p.token.kind == "return" || p.token.kind == "break"
		body = append(body, p.statement())
		p.accept(";")
	}
	p.levels--
	return body
}

// trace returns the call that precedes a line.
func (p *parser) trace() Stmt {
	const shownMax = 40 // Each takes a register, beside the 200 that a function may have.
	call := &Call{Line: p.line}
	var names []string
	for _, local := range p.scope.locals[max(len(p.scope.locals)-shownMax, 0):] {
		if implicit := local.Name[0] == '(' || local.Name == "arg" && p.scope.function.IsVararg; !implicit {
			names, call.Arguments = append(names, local.Name), append(call.Arguments, &Variable{Local: local})
		}
	}
	call.Callee = p.tracer(p.line, names)
	return &Invoke{Call: call}
}

// block parses statements that can also see the given locals.
func (p *parser) block(locals []*Local) []Stmt {
	visible := len(p.scope.locals)
	p.reveal(locals)
	body := p.statements()
	p.scope.locals = p.scope.locals[:visible]
	return body
}

// loopBody parses from "do" to "end", and also returns the line of the "do".
func (p *parser) loopBody(locals []*Local, keyword string, line int) ([]Stmt, int) {
	p.expect("do")
	doLine := p.lastLine
	p.scope.function.HasLoop = true
	p.scope.loops++
	body := p.block(locals)
	p.scope.loops--
	p.expectClosing("end", keyword, line)
	return body, doLine
}

func (p *parser) statement() Stmt {
	line := p.line
	switch {
	case p.accept("if"):
		return p.ifStatement(line)
	case p.accept("while"):
		loop := &While{Clause: Clause{Condition: p.expression()}, Line: line}
		loop.Body, _ = p.loopBody(nil, "while", line)
		return loop
	case p.accept("do"):
		block := &Do{Body: p.block(nil)}
		p.expectClosing("end", "do", line)
		return block
	case p.accept("for"):
		return p.forStatement(line)
	case p.accept("repeat"):
		return p.repeatStatement(line)
	case p.accept("function"):
		return p.functionStatement(line)
	case p.accept("local"):
		return p.localStatement()
	case p.accept("return"):
		if p.atBlockEnd() || p.token.kind == ";" {
			return &Return{}
		}
		return &Return{Values: p.expressions()}
	case p.accept("break"):
		if p.scope.loops == 0 {
			p.unexpected("no loop to break")
		}
		return &Break{}
	}
	return p.callOrAssignment()
}

func (p *parser) ifStatement(line int) Stmt {
	statement := &If{}
	for more := true; more; more = p.accept("elseif") {
		condition := p.expression()
		p.expect("then")
		statement.Clauses = append(statement.Clauses, Clause{condition, p.block(nil)})
	}
	if p.accept("else") {
		statement.Clauses = append(statement.Clauses, Clause{Body: p.block(nil)})
	}
	p.expectClosing("end", "if", line)
	return statement
}

func (p *parser) repeatStatement(line int) Stmt {
	visible := len(p.scope.locals)
	p.scope.function.HasLoop = true
	p.scope.loops++
	loop := &Repeat{Clause: Clause{Body: p.statements()}, Line: line}
	p.scope.loops--
	p.expectClosing("until", "repeat", line)
	loop.Condition = p.expression() // It sees the body's locals.
	p.scope.locals = p.scope.locals[:visible]
	return loop
}

func (p *parser) forStatement(line int) Stmt {
	name := p.name()
	if p.token.kind != "=" && p.token.kind != "," && p.token.kind != "in" {
		p.unexpected("'=' or 'in' expected")
	}
	const stateLocals = 3 // A loop's own state counts towards the limit.
	var locals []*Local
	for range stateLocals {
		locals = p.declare(locals, "(for state)")
	}
	locals = p.declare(locals, name)
	if p.accept("=") {
		loop := &NumericFor{Local: locals[stateLocals], Start: p.expression(), Step: &Number{Value: 1}}
		loop.Local.Counter = true
		p.expect(",")
		loop.Limit = p.expression()
		if p.accept(",") {
			loop.Step = p.expression()
		}
		loop.Body, loop.Line = p.loopBody(locals, "for", line)
		return loop
	}
	for p.accept(",") {
		locals = p.declare(locals, p.name())
	}
	p.expect("in")
	loop := &GenericFor{Locals: locals[stateLocals:], Line: p.line}
	loop.Values = p.expressions()
	loop.Body, _ = p.loopBody(locals, "for", line)
	return loop
}

func (p *parser) functionStatement(line int) Stmt {
	target, isMethod := p.variable(), false
	for !isMethod && (p.token.kind == "." || p.token.kind == ":") {
		isMethod = p.token.kind == ":"
		p.next()
		target = &Index{Object: target, Key: &String{Value: p.name()}, Line: p.lastLine}
	}
	markAssigned(target)
	return &Assign{Targets: []Expr{target}, Values: []Expr{p.functionBody(isMethod, line)}, Line: line}
}

func markAssigned(target Expr) {
	if variable, ok := target.(*Variable); ok {
		variable.Local.Assigned = true
	}
}

func (p *parser) localStatement() Stmt {
	if p.accept("function") {
		locals := p.declare(nil, p.name())
		p.reveal(locals)
		return &DeclareFunction{Local: locals[0], Function: p.functionBody(false, p.line)}
	}
	statement := &Declare{}
	for more := true; more; more = p.accept(",") {
		statement.Locals = p.declare(statement.Locals, p.name())
	}
	if p.accept("=") {
		statement.Values = p.expressions()
	}
	p.reveal(statement.Locals)
	return statement
}

func (p *parser) callOrAssignment() Stmt {
	target, assignable := p.suffixed()
	if call, ok := target.(*Call); ok {
		return &Invoke{Call: call}
	}
	statement := &Assign{}
	for {
		if !assignable {
			p.unexpected("syntax error")
		}
		markAssigned(target)
		statement.Targets = append(statement.Targets, target)
		if !p.accept(",") {
			break
		}
		target, assignable = p.suffixed()
		if room := levelsMax - p.levels; len(statement.Targets) > room {
			p.limitError(p.scope.function, room, "variables in assignment")
		}
	}
	p.expect("=")
	statement.Values = p.expressions()
	statement.Line = p.lastLine
	return statement
}

func (p *parser) functionBody(isMethod bool, line int) *Function {
	function := &Function{Line: line}
	p.scope = &scope{function: function, outer: p.scope}
	p.expect("(")
	var locals []*Local
	if isMethod {
		locals = p.declare(locals, "self")
	}
	for more := p.token.kind != ")"; more; more = !function.IsVararg && p.accept(",") {
		if p.token.kind == tokenName {
			locals = p.declare(locals, p.name())
		} else if function.IsVararg = p.accept("..."); !function.IsVararg {
			p.unexpected("<name> or '...' expected")
		}
	}
	function.Parameters = locals
	if function.IsVararg {
		locals = p.declare(locals, "arg")
		p.scope.arg = locals[len(locals)-1]
	}
	p.expect(")")
	function.Body = p.block(locals)
	p.expectClosing("end", "function", line)
	p.scope = p.scope.outer
	return function
}
