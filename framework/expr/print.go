package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/redact"
)

// This file turns what an expression read or gave into text for a report, without secrets.

const (
	hidden = "(hidden)"
	// longestValue bounds each value in a message.
	longestValue = 200
)

// UseRedactor gives the set the run's secrets, to keep out of its messages. Without it, the set goes by fields and shapes alone.
func (s *Set) UseRedactor(redactor *redact.Redactor) { s.redactor = redactor }

// explain makes an error of an evaluation fit to print. isFirst says that the object had no older version.
func (e *Expr) explain(err error, isFirst bool) error {
	const hint = "; test an optional field with has()"
	const typeHint = "; a value has the wrong type: a number needs 2.0 for 2, and a time needs string() to be read as text"
	isWrongType := strings.HasPrefix(err.Error(), "no such overload")
	_, isOverLimit := errs.As[interpreter.EvalCancelledError](err)
	comparison, isComparison := errs.As[textComparisonError](err)
	key, isMissingKey := strings.CutPrefix(err.Error(), "no such key: ")
	mayQuoteValue := !isMissingKey || !strings.Contains(e.text, key)
	switch {
	case isOverLimit:
		return fmt.Errorf("it went over the cost limit of %d", costLimit)
	case isComparison:
		return comparison
	case mayQuoteValue && e.readsSecret():
		return errors.New("the error is hidden, as it may quote the Secret" + hint)
	case mayQuoteValue && e.namesCredential():
		return errors.New("the error is hidden, as it may quote a credential" + hint)
	case isWrongType && !strings.Contains(err.Error(), "null_type"):
		return errors.New(e.set.printable(err.Error()) + typeHint)
	case e.readsOld && isFirst:
		return errors.New(e.set.printable(err.Error()) + hint + ", and oldObject for null")
	}
	return errors.New(e.set.printable(err.Error()) + hint)
}

// isSecret reports whether a path may lead to a Secret's data, which kubectl also copies into an annotation.
func (s *Set) isSecret(path string) bool {
	if s.kind.Kind != "Secret" || s.kind.Group != "" {
		return false
	}
	_, path, _ = strings.Cut(path+".", ".")
	for _, secret := range []string{"data.", "stringData.", "metadata.annotations."} {
		if strings.HasPrefix(path, secret) || strings.HasPrefix(secret, path) {
			return true
		}
	}
	return false
}

func (e *Expr) readsSecret() (reads bool) {
	e.reads.leaves("", nil, true, func(path string, f *fields, _ any, _ bool) {
		reads = reads || (f.whole || f.each != nil) && e.set.isSecret(path)
	})
	return reads
}

var identifier = regexp.MustCompile(`[\w-]+`)

// namesCredential reports whether the expression mentions a field that commonly holds a credential.
// What it computes from such a field no longer has the field's name, by which the redactor would know it.
func (e *Expr) namesCredential() bool {
	return slices.ContainsFunc(identifier.FindAllString(e.text, -1), func(name string) bool {
		return holdsNamedValues(name) || name == "args" || name == "command" || redact.IsCredentialName(name)
	})
}

// holdsNamedValues reports whether a key is that of a list of names and values, any of which may be a credential.
func holdsNamedValues(key string) bool { return key == "env" || key == "httpHeaders" }

// Show returns a key as it may be printed.
func (e *Expr) Show(key string) string {
	if e.Hides() {
		return hidden
	}
	return e.set.printable(key)
}

// Hides reports whether [Expr.Show] hides the expression's values, as they may be credentials.
func (e *Expr) Hides() bool { return e.readsSecret() || e.namesCredential() && !e.readsOnlyLabels() }

// readsOnlyLabels picks an expression whose words, such as env, are the keys of labels.
func (e *Expr) readsOnlyLabels() bool {
	only := true
	e.reads.leaves("", nil, true, func(path string, _ *fields, _ any, _ bool) {
		only = only && strings.HasPrefix(path, objectName+".metadata.labels")
	})
	return only
}

// Values spells the fields that the expression reads, such as `object.spec.replicas=3`.
func (e *Expr) Values(p Pair) string {
	all := map[string]any{objectName: p.New.fields}
	if p.Old != nil {
		all[oldObjectName] = p.Old.fields
	}
	var parts []string
	e.reads.leaves("", all, true, func(path string, f *fields, value any, present bool) {
		isOnlyTested := !f.whole && f.each == nil && len(f.children) == 0
		switch {
		case path == "":
		case !present:
			parts = append(parts, path+" is absent")
		case value != nil && isOnlyTested:
			parts = append(parts, path+" is set")
		case e.set.isSecret(path):
			parts = append(parts, path+"="+hidden)
		default:
			parts = append(parts, path+"="+shorten(e.set.redactedJSON(path, value)))
		}
	})
	return strings.Join(parts, ", ")
}

// redactedJSON spells a field's value. The redactor sees it under the field's own key, which may say that it is a credential.
func (s *Set) redactedJSON(path string, value any) string {
	key := path[strings.LastIndexByte(path, '.')+1:]
	field, _ := json.Marshal(map[string]any{key: value}) // the value has JSON's own types
	s.redactor.AddObject(field)
	field, _ = json.Marshal(map[string]any{key: withoutNamedValues(key, value)})
	_, text, _ := strings.Cut(string(s.redactor.JSON(field)), `":`)
	return strings.TrimSuffix(text, "}")
}

// withoutNamedValues returns a copy of a field's value in which environment variables and headers have lost their values.
// A rule about those is often a rule about passwords. A variable that is named like a setting keeps its value.
func withoutNamedValues(key string, value any) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = withoutNamedValues(key, item)
		}
		return items
	case map[string]any:
		entries := make(map[string]any, len(value))
		for innerKey, inner := range value {
			entries[innerKey] = withoutNamedValues(innerKey, inner)
		}
		name, _ := value["name"].(string)
		if text, _ := value["value"].(string); text != "" && holdsNamedValues(key) && !redact.IsSettingName(name) {
			entries["value"] = redact.Mark
		}
		return entries
	}
	return value
}

// leaves visits the ends of the paths, with what a value has there. A list that is looped over is one end.
func (f *fields) leaves(path string, value any, present bool, visit func(path string, f *fields, value any, present bool)) {
	if f.whole || f.each != nil || len(f.children) == 0 {
		visit(path, f, value, present)
		return
	}
	object, _ := value.(map[string]any)
	for _, child := range f.children {
		inner, found := object[child.name]
		child.leaves(strings.TrimPrefix(path+"."+child.name, "."), inner, found, visit)
	}
}

// printable redacts first, as a secret that was cut short is no longer known.
func (s *Set) printable(text string) string { return shorten(s.redactor.Text(text)) }

func shorten(text string) string {
	if len(text) > longestValue {
		return strings.ToValidUTF8(text[:longestValue], "") + "..."
	}
	return text
}
