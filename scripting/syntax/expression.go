package syntax

import (
	"math"

	"github.com/kermes-db/kermes/scripting/numeric"
)

const unaryPriority = 8

// priorities returns how tightly a binary operator binds on each side, or zeros.
func priorities(operator string) (left, right int) {
	switch operator {
	case "or":
		return 1, 1
	case "and":
		return 2, 2
	case "<", ">", "<=", ">=", "~=", "==":
		return 3, 3
	case "..":
		return 5, 4
	case "+", "-":
		return 6, 6
	case "*", "/", "%":
		return 7, 7
	case "^":
		return 10, 9
	}
	return 0, 0
}

// settle charges a read that is still pending to the line of the last token.
// Lua reads a global or a field only once it knows that no assignment follows.
func (p *parser) settle(pending Expr) {
	if pending == p.settled {
		return
	}
	p.settled = pending
	switch pending := pending.(type) {
	case *Global:
		pending.Line = p.lastLine
	case *Index:
		pending.Line = p.lastLine
	}
}

func (p *parser) expression() Expr { return p.operation(0) }

func (p *parser) expressions() []Expr {
	list := []Expr{p.expression()}
	for p.accept(",") {
		p.settle(list[len(list)-1])
		list = append(list, p.expression())
	}
	return list
}

// operation parses an expression whose operators all bind tighter than limit.
func (p *parser) operation(limit int) Expr {
	p.descend()
	var left Expr
	if operator := p.token.kind; operator == "not" || operator == "-" || operator == "#" {
		p.next()
		left = p.unary(operator, p.operation(unaryPriority))
	} else {
		left = p.simple()
	}
	for {
		operator := p.token.kind
		leftPriority, rightPriority := priorities(operator)
		if leftPriority <= limit {
			break
		}
		p.next()
		p.settle(left)
		left = p.binary(operator, left, p.operation(rightPriority))
	}
	p.levels--
	return left
}

func (p *parser) unary(operator string, operand Expr) Expr {
	if number, ok := operand.(*Number); ok && operator == "-" {
		return &Number{Value: -number.Value}
	}
	return &Unary{Operator: operator, Operand: operand, Line: p.lastLine}
}

func (p *parser) binary(operator string, left, right Expr) Expr {
	if operator == ".." {
		if rest, ok := right.(*Concat); ok {
			rest.Parts = append([]Expr{left}, rest.Parts...)
			return rest
		}
		return &Concat{Parts: []Expr{left, right}, Line: p.lastLine}
	}
	if a, ok := left.(*Number); ok {
		if b, ok := right.(*Number); ok {
			if value := fold(operator, a.Value, b.Value); !math.IsNaN(value) {
				return &Number{Value: value}
			}
		}
	}
	return &Binary{Operator: operator, Left: left, Right: right, Line: p.lastLine}
}

// fold computes arithmetic on two literals, or returns NaN to leave it to run time.
func fold(operator string, a, b float64) float64 {
	switch {
	case operator == "+":
		return a + b
	case operator == "-":
		return a - b
	case operator == "*":
		return a * b
	case operator == "/" && b != 0:
		return a / b
	case operator == "%":
		return numeric.Mod(a, b)
	case operator == "^":
		return numeric.Pow(a, b)
	}
	return math.NaN()
}

func (p *parser) simple() Expr {
	var simple Expr
	switch p.token.kind {
	case tokenNumber:
		simple = &Number{Value: p.token.number}
	case tokenString:
		simple = &String{Value: p.token.text}
	case "nil":
		simple = &Nil{}
	case "true", "false":
		simple = &Bool{Value: p.token.kind == "true"}
	case "...":
		if !p.scope.function.IsVararg {
			p.unexpected("cannot use '...' outside a vararg function")
		}
		p.scope.function.UsesVararg = true
		simple = &Vararg{}
	case "{":
		return p.constructor()
	case "function":
		p.next()
		return p.functionBody(false, p.line)
	default:
		simple, _ = p.suffixed()
		return simple
	}
	p.next()
	return simple
}

func (p *parser) variable() Expr {
	name := p.name()
	if local := p.resolve(p.scope, name); local != nil {
		return &Variable{Local: local}
	}
	return &Global{Name: name, Line: p.lastLine}
}

func (p *parser) parenthesized() Expr {
	line := p.line
	if !p.accept("(") {
		p.unexpected("unexpected symbol")
	}
	inner := p.expression()
	p.expectClosing(")", "(", line)
	p.settle(inner)
	if IsMultiple(inner) {
		return &First{Of: inner}
	}
	return inner
}

// IsMultiple reports whether e yields any number of values at the end of a list.
func IsMultiple(e Expr) bool {
	switch e.(type) {
	case *Call, *Vararg:
		return true
	}
	return false
}

// suffixed parses a name or a parenthesis, with any fields and calls after it.
func (p *parser) suffixed() (e Expr, assignable bool) {
	if assignable = p.token.kind == tokenName; assignable {
		e = p.variable()
	} else {
		e = p.parenthesized()
	}
	for {
		switch p.token.kind {
		case ".":
			p.next()
			e, assignable = &Index{Object: e, Key: &String{Value: p.name()}, Line: p.lastLine}, true
		case "[":
			e, assignable = &Index{Object: e, Key: p.bracketed(), Line: p.lastLine}, true
		case ":":
			p.next()
			call := &Call{Callee: e, Method: p.name(), MethodLine: p.lastLine}
			p.settle(e)
			e, assignable = p.arguments(call), false
		case "(", "{", tokenString:
			e, assignable = p.arguments(&Call{Callee: e}), false
		default:
			return e, assignable
		}
	}
}

func (p *parser) bracketed() Expr {
	p.next()
	key := p.expression()
	p.expect("]")
	return key
}

func (p *parser) arguments(call *Call) Expr {
	call.Line = p.line
	switch p.token.kind {
	case "(":
		if p.line != p.lastLine {
			p.unexpected("ambiguous syntax (function call x new statement)")
		}
		if p.next(); p.token.kind != ")" {
			call.Arguments = p.expressions()
		}
		p.expectClosing(")", "(", call.Line)
		if n := len(call.Arguments); n > 0 {
			p.settle(call.Arguments[n-1])
		}
	case "{", tokenString:
		call.Arguments = []Expr{p.simple()}
	default:
		p.unexpected("function arguments expected")
	}
	return call
}

func (p *parser) constructor() Expr {
	constructor := &Table{Line: p.line}
	p.next()
	var pending Expr
	for more := true; more && p.token.kind != "}"; more = p.accept(",") || p.accept(";") {
		p.settle(pending)
		var field Field
		if p.token.kind == "[" {
			field.Key = p.bracketed()
		} else if ahead := p.lexer; p.token.kind == tokenName && ahead.scan().kind == "=" {
			field.Key = &String{Value: p.name()}
		}
		if field.Key != nil {
			p.expect("=")
		}
		field.Value = p.expression()
		field.Line = p.lastLine
		if pending = nil; field.Key == nil {
			pending = field.Value
		}
		constructor.Fields = append(constructor.Fields, field)
	}
	p.expectClosing("}", "{", constructor.Line)
	p.settle(pending)
	return constructor
}
