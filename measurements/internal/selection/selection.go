// Package selection checks and describes the params that choose objects.
package selection

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework"
)

// ErrChanged is the error of a gather whose params choose other objects than the start's did.
var ErrChanged = errors.New("a gather cannot change which objects are watched: start another measurement under its own identifier")

// Unchanged is the Adjust of a fold whose gather may change any param that does not choose objects.
func Unchanged[C any, K comparable](start, next C, chooses func(C) K) (C, error) {
	if chooses(start) != chooses(next) {
		return next, ErrChanged
	}
	return next, nil
}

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

// NotNegative returns an error that names the param if its value is below zero.
func NotNegative[T int | float64 | time.Duration](param string, value T) error {
	if value >= 0 {
		return nil
	}
	return fmt.Errorf("%s is %v, but cannot be negative", param, value)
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
