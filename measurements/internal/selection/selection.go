// Package selection checks and describes the params that choose objects.
package selection

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework"
)

// Validate checks the selectors of a query.
func Validate(q framework.Query) error {
	var problems []error
	if _, err := labels.Parse(q.LabelSelector); err != nil {
		problems = append(problems, fmt.Errorf("labelSelector %q: %w", q.LabelSelector, err))
	}
	if _, err := fields.ParseSelector(q.FieldSelector); err != nil {
		problems = append(problems, fmt.Errorf("fieldSelector %q: %w", q.FieldSelector, err))
	}
	if q.Name != "" && q.LabelSelector != "" {
		problems = append(problems, errors.New("give name or labelSelector, not both"))
	}
	return errors.Join(problems...)
}

// Describe spells a query, such as "Deployment shop/web" or "Pod in shop with app=web".
func Describe(kind string, q framework.Query) string {
	switch {
	case q.Name != "" && q.Namespace != "":
		kind += " " + q.Namespace + "/" + q.Name
	case q.Name != "":
		kind += " " + q.Name
	case q.Namespace != "":
		kind += " in " + q.Namespace
	}
	joiner := " with "
	for _, selector := range []string{q.LabelSelector, q.FieldSelector} {
		if selector != "" {
			kind += joiner + selector
			joiner = " and "
		}
	}
	return kind
}
