// Package syntax parses Lua 5.1, and resolves every name to its declaration.
//
// gopher-lua's parser is not used: it accepts what Lua 5.1 refuses (goto, ";;",
// "1e", any depth of nesting), reserves "goto", and words its errors differently.
//
// A node's Line is the one that Redis reports when the node fails at run time.
// That is often the line of the token after it.
package syntax

import "fmt"

// An Error is a fault in the source.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%d: %s", e.Line, e.Message) }

// A Local is one declaration of a local variable.
type Local struct {
	Name     string
	Owner    *Function
	Captured bool // An inner function uses it.
	Assigned bool // It is assigned after its declaration.
	Counter  bool // It is the variable of a numeric for.
}

// An Expr is an expression. Other packages may add kinds by embedding Expression.
type Expr interface{ expression() }

// Expression marks a type as an Expr.
type Expression struct{}

func (Expression) expression() {}

// The expressions.
type (
	Nil  struct{ Expression }
	Bool struct {
		Expression
		Value bool
	}
	Number struct {
		Expression
		Value float64
	}
	String struct {
		Expression
		Value string
	}
	Vararg   struct{ Expression }
	Variable struct {
		Expression
		Local *Local
	}
	Global struct {
		Expression
		Name string
		Line int
	}
	Index struct {
		Expression
		Object, Key Expr
		Line        int
	}
	// A Call of a method has the receiver as its Callee.
	Call struct {
		Expression
		Callee           Expr
		Method           string
		Arguments        []Expr
		Line, MethodLine int
	}
	// First is a Call or Vararg in parentheses, which yields one value.
	First struct {
		Expression
		Of Expr
	}
	Unary struct {
		Expression
		Operator string
		Operand  Expr
		Line     int
	}
	Binary struct {
		Expression
		Operator    string
		Left, Right Expr
		Line        int
	}
	Concat struct {
		Expression
		Parts []Expr
		Line  int
	}
	Table struct {
		Expression
		Fields []Field
		Line   int
	}
	Function struct {
		Expression
		Parameters []*Local
		IsVararg   bool
		// Arg is the implicit local "arg" of a vararg function, if it is used.
		// It holds the extra arguments unless the function uses "...".
		Arg        *Local
		UsesVararg bool
		HasLoop    bool
		Upvalues   []*Local
		Body       []Stmt
		Line       int
	}
)

// A Field is one entry of a table constructor. A positional one has no Key.
type Field struct {
	Key, Value Expr
	Line       int
}

// A Stmt is a statement.
type Stmt interface{ statement() }

type stmt struct{}

func (stmt) statement() {}

// The statements.
type (
	Declare struct {
		stmt
		Locals []*Local
		Values []Expr
	}
	// DeclareFunction is "local function", whose body can see the name.
	DeclareFunction struct {
		stmt
		Local    *Local
		Function *Function
	}
	Assign struct {
		stmt
		Targets, Values []Expr
		Line            int
	}
	Invoke struct {
		stmt
		Call *Call
	}
	Do struct {
		stmt
		Body []Stmt
	}
	// The Clauses of an If end with one without a Condition if it has an else.
	If struct {
		stmt
		Clauses []Clause
	}
	While struct {
		stmt
		Clause
		Line int
	}
	Repeat struct {
		stmt
		Clause
		Line int
	}
	NumericFor struct {
		stmt
		Local              *Local
		Start, Limit, Step Expr
		Body               []Stmt
		Line               int
	}
	GenericFor struct {
		stmt
		Locals []*Local
		Values []Expr
		Body   []Stmt
		Line   int
	}
	Return struct {
		stmt
		Values []Expr
	}
	Break struct{ stmt }
)

// A Clause is a body with the condition that governs it.
type Clause struct {
	Condition Expr
	Body      []Stmt
}
