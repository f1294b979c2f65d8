// Package errs stands in for errors.AsType, which the oldest supported Go lacks.
package errs

import "errors"

// As returns the first error of type E in err's tree.
func As[E error](err error) (found E, ok bool) {
	ok = errors.As(err, &found)
	return found, ok
}
