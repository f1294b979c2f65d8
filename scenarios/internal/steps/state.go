package steps

import (
	"reflect"
	"sync"
)

// State holds what steps keep for later steps, as one value of each type.
// Loading a scenario has a State, and so has each run. The zero value is ready for use.
type State struct{ byType sync.Map }

// stateHolder is a [Check], a [Run] or a [State].
type stateHolder interface{ state() *State }

func (s *State) state() *State { return s }

// stateOf returns the holder's one value of type T, which starts as the zero value.
func stateOf[T any](holder stateHolder) *T {
	value, _ := holder.state().byType.LoadOrStore(reflect.TypeFor[T](), new(T))
	return value.(*T)
}
