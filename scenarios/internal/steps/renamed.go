package steps

// The former names, until their last users have gone.
type (
	Runner = Host
	Site   = Connection
	Judged = VerdictError
	Choosy = ProviderChecker
	Memory = State
)

func shared[T any](s *State) *T { return stateOf[T](s) }
