// Package reactions plays the part of the world that simulated nodes do not: a job that ends, a pod that fails.
//
// A [Reactor] watches one kind, and patches or deletes an object each time that an expression turns true of it.
// Every write names the version on which the expression was true, so the server refuses it for any other.
package reactions

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Spec says which objects to react to, when, and how.
type Spec struct {
	APIVersion    string `json:"apiVersion"    doc:"Needed only where several groups have the kind."`
	Kind          string `json:"kind"          doc:"Such as Pod. Required."`
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	Name          string `json:"name"          doc:"Only the objects of this name."`
	LabelSelector string `json:"labelSelector" doc:"Only the objects with these labels."`

	When  string `json:"when"  doc:"A CEL expression. The step acts each time that it turns true of an object. Default: true." syntax:"cel"`
	After string `json:"after" doc:"How long when must have been true: a duration, or a CEL expression that gives one. Default: 0s."`
	Share string `json:"share" doc:"The part of the objects to act on, such as 5%, chosen by the run's seed. Default: all."`

	// Patch is a map of the fields to change, or a list of JSON patch operations, as anything that encoding/json can write.
	// $(EXPR) in a text is computed from the object, and $(NOW) is the time of the write.
	Patch       any    `json:"-"`
	Type        string `json:"type"        doc:"strategic, merge or json. Default: json for a list, else strategic."`
	Subresource string `json:"subresource" doc:"Such as status."`
	Delete      bool   `json:"delete"      doc:"Delete the object, in place of a patch."`
}

// String names the reaction for people.
func (s Spec) String() string {
	return strings.TrimSpace("react to " + s.Kind + " " + cmp.Or(s.Name, s.LabelSelector))
}

// Validate reports all that is wrong with the spec, and compiles the expressions to do so.
func (s Spec) Validate() error {
	_, err := s.compile()
	return err
}

// rule is a compiled spec.
type rule struct {
	set  *expr.Set
	when *expr.Expr
	// after is nil if the delay is fixed.
	after *expr.Expr
	delay time.Duration
	share share
	// patch is nil for a deletion.
	patch *patch
}

func (s Spec) compile() (*rule, error) {
	r := &rule{set: expr.NewSet(s.APIVersion, s.Kind)}
	r.when = r.set.Predicate(cmp.Or(s.When, "true"), "when")
	delayErr := r.compileDelay(s.After)
	var shareErr, patchErr error
	r.share, shareErr = parseShare(s.Share)
	if s.Patch != nil {
		r.patch, patchErr = compilePatch(r.set, s)
	}
	err := errors.Join(s.validateTarget(), s.validateAction(), delayErr, shareErr, patchErr, r.set.Err())
	if r.set.ReadsOld() {
		err = errors.Join(err, errors.New("a reaction has no oldObject: it acts when its condition on object turns true"))
	}
	return r, err
}

func (r *rule) compileDelay(text string) error {
	delay, err := time.ParseDuration(cmp.Or(text, "0s"))
	switch {
	case err != nil:
		r.after = r.set.Duration(text, "after")
	case delay < 0:
		return mistakeIn("after", "%s is negative", text)
	}
	r.delay = delay
	return nil
}

func (s Spec) validateTarget() error {
	if s.Kind == "" {
		return errors.New("react needs a kind")
	}
	if _, err := labels.Parse(s.LabelSelector); err != nil {
		return mistakeIn("labelSelector", "%w", err)
	}
	if s.Name != "" && s.LabelSelector != "" {
		return errors.New("give name or labelSelector, not both")
	}
	return nil
}

func (s Spec) validateAction() error {
	switch {
	case s.Delete == (s.Patch != nil):
		return errors.New("react needs either patch or delete: true")
	case s.Delete && s.Type+s.Subresource != "":
		return errors.New("type and subresource go with patch, not with delete")
	}
	return nil
}

// mistakeIn returns an error that a scenario can place at the key's value.
func mistakeIn(key, format string, args ...any) error {
	return &userfile.TextError{Keys: []string{key}, Line: 1, Column: 1, Err: fmt.Errorf(format, args...)}
}
