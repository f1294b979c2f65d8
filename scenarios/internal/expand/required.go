package expand

import (
	"errors"
	"fmt"
	"text/template/parse"
)

var errNotGiven = errors.New("the value is not set")

// requirement is a call of RequiredParam.
type requirement struct {
	line           int
	variable, what string
}

func requiredParam(value any, what string) (any, error) {
	if value == nil {
		return nil, fmt.Errorf("%w: %s", errNotGiven, what)
	}
	return value, nil
}

// noteRequirement keeps a command if it is RequiredParam .NAME "TEXT".
func (t *Template) noteRequirement(command *parse.CommandNode) {
	if len(command.Args) != 3 {
		return
	}
	function, _ := command.Args[0].(*parse.IdentifierNode)
	variable := variableOf(command.Args[1], false)
	what, _ := command.Args[2].(*parse.StringNode)
	if function != nil && function.Ident == "RequiredParam" && variable != "" && what != nil {
		t.requirements = append(t.requirements, requirement{t.lineOf(command), variable, what.Text})
	}
}

// notGiven names every required variable that has no value, although a render stops at the first.
func (t *Template) notGiven(variables map[string]any) error {
	var missing []error
	for _, r := range t.requirements {
		if variables[r.variable] == nil {
			err := t.at(r.line).Errorf("%s is not set: it is %s. Give --set %[1]s=VALUE, or write the value here", r.variable, r.what)
			missing = append(missing, err)
		}
	}
	return errors.Join(missing...)
}
