package source

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// learnSecrets tells the redactor what a scenario, a module or a manifest shows: which values are secret, and which are names.
func (r *Reader) learnSecrets(document *userfile.Node) {
	if document.Get("kind").String() == "CustomResourceDefinition" {
		return // a schema is large, and its passwords are examples
	}
	document.Walk(func(n *userfile.Node) {
		switch {
		case isSecret(n):
			r.Conceal(n.Get("data"))
			r.Conceal(n.Get("stringData"))
		case strings.EqualFold(n.Key, "exec") || strings.EqualFold(n.Key, "process"):
			r.learnEnv(n.GetFold("env"))
		case n.Key == "labels" || n.Key == "matchLabels":
			n.Walk(r.keepName)
		case slices.Contains([]string{"name", "namespace", "prefix", "basename", "identifier", "image"}, strings.ToLower(n.Key)):
			r.keepName(n)
		}
	})
	r.Redactor.AddObject(document.JSON())
}

func isSecret(manifest *userfile.Node) bool { return manifest.Get("kind").String() == "Secret" }

// keepName keeps a name, and the variables that it is made of, from being searched for as secrets.
func (r *Reader) keepName(n *userfile.Node) {
	if n.Kind != userfile.Scalar {
		return
	}
	r.Redactor.Keep(n.Text)
	r.eachVariableIn(n.Text, func(variable, _, value string) {
		r.inNames[variable] = true
		r.Redactor.Keep(value)
	})
}

// learnEnv takes the env of a command or a process. A variable that goes there is a credential as often as not.
func (r *Reader) learnEnv(env *userfile.Node) {
	if env == nil {
		return
	}
	for _, entry := range env.Children {
		r.Redactor.AddNamed(entry.Key, entry.Text)
		r.eachVariableIn(entry.Text, func(variable, key, value string) {
			switch {
			case redact.IsSettingName(entry.Key), redact.IsSettingName(key):
			case r.Redactor.Field(entry.Key, value) != value:
				r.concealed[variable] = true
				r.Redactor.AddPrivate(entry.Key, value)
			default:
				r.Redactor.AddPrivate(key, value)
			}
		})
	}
}

// Conceal takes the data of a Secret, or a patch of one. Its values are secret, and so are the variables in them, plain or in base64.
func (r *Reader) Conceal(data *userfile.Node) {
	data.Walk(func(n *userfile.Node) {
		if n.Kind != userfile.Scalar || n.Key == "op" {
			return
		}
		text := n.Text
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			text += "\n" + string(decoded)
		}
		r.eachVariableIn(text, func(variable, key, value string) {
			if !redact.IsSettingName(key) {
				r.concealed[variable] = true
				r.Redactor.AddPrivate(n.Key, value)
			}
		})
	})
	if !data.IsNull() {
		r.Redactor.AddObject(fmt.Appendf(nil, `{"kind":"Secret","data":%s}`, data.JSON()))
	}
}

// eachVariableIn visits the variables from outside that a text holds.
// For a variable that is a map or a list, key is the nearest one above the value.
func (r *Reader) eachVariableIn(text string, visit func(variable, key, value string)) {
	for variable, whole := range r.outside {
		eachScalar(variable, whole, func(key, value string) {
			if holds(text, value) {
				visit(variable, key, value)
			}
		})
	}
}

// holds reports whether a value is in a text, and not by chance: a short one must be a whole line.
func holds(text, value string) bool {
	const shortest = 4
	if value == "" || !strings.Contains(text, value) {
		return false
	}
	return len(value) >= shortest || slices.Contains(strings.Split(text, "\n"), value)
}

// eachScalar visits the texts and numbers in a variable's value.
func eachScalar(key string, value any, visit func(key, text string)) {
	switch value := value.(type) {
	case nil, bool:
	case map[string]any:
		for key, item := range value {
			eachScalar(key, item, visit)
		}
	case []any:
		for _, item := range value {
			eachScalar(key, item, visit)
		}
	default:
		visit(key, fmt.Sprint(value))
	}
}

// Values returns, for the report, the variables from outside that the scenario reads, with the secret ones withheld.
func (r *Reader) Values() map[string]string {
	values, read := map[string]string{}, r.Variables()
	for name, value := range r.outside {
		if _, isRead := read[name]; !isRead {
			continue
		}
		values[name] = r.Redactor.Setting(name, fmt.Sprint(value))
		if r.concealed[name] && !r.inNames[name] {
			values[name] = redact.Mark
		}
	}
	return values
}

// Redacted returns a copy of a document, such as the expanded scenario, with its secrets withheld.
func Redacted(redactor *redact.Redactor, document *userfile.Node) *userfile.Node {
	redacted := document.Copy()
	tokens := json.NewDecoder(bytes.NewReader(redactor.JSON(document.JSON())))
	tokens.UseNumber()
	takeTexts(redacted, tokens)
	return redacted
}

// takeTexts gives a node the keys and texts of a JSON value that has the same structure.
func takeTexts(n *userfile.Node, tokens *json.Decoder) {
	next := func() (string, bool) {
		token, _ := tokens.Token() // the redactor keeps JSON well-formed
		text, isText := token.(string)
		return text, isText
	}
	if text, isText := next(); isText && text != n.Text {
		replacement := userfile.NewScalar(text)
		replacement.At, replacement.Key = n.At, n.Key
		*n = *replacement
	}
	if n.IsNull() || n.Kind == userfile.Scalar {
		return
	}
	for _, child := range n.Children {
		if n.Kind == userfile.Map {
			child.Key, _ = next()
		}
		takeTexts(child, tokens)
	}
	next() // the closing bracket
}
