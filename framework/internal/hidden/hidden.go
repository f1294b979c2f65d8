// Package hidden lets a public type carry a value that only the framework's own packages can reach.
//
// The public type embeds a [Field] under an unexported name. Neither the value nor its type then shows in its API.
package hidden

// Field holds the value.
type Field[T any] struct{ value T }

func (f *Field[T]) field() *Field[T] { return f }

// Holder is a pointer to a struct that embeds a [Field].
type Holder[T any] interface{ field() *Field[T] }

// Get returns the holder's value.
func Get[T any](holder Holder[T]) T { return holder.field().value }

// Set replaces the holder's value.
func Set[T any](holder Holder[T], value T) { holder.field().value = value }
