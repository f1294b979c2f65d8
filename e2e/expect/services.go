package expect

import (
	"errors"
	"fmt"
	"strings"

	"github.com/onsi/gomega/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/endpoints"
)

// Services is the subject of [HaveConsistentEndpoints].
type Services struct {
	name string
	live *lazy
}

// String names the Services.
func (s *Services) String() string { return s.name }

// GomegaString keeps Gomega from printing the subject's fields.
func (s *Services) GomegaString() string { return s.name }

func (s *Services) cluster() *Cluster { return s.live.cluster }

// Services selects Services by label. An empty namespace or selector means all.
func (k *Cluster) Services(namespace, labelSelector string) *Services {
	name := describe("Service", namespace, "", labelSelector)
	return &Services{name, k.lazy(name, func() framework.Measurement {
		return endpoints.New(endpoints.Config{Namespace: namespace, LabelSelector: labelSelector})
	})}
}

func (s *Services) look(confirm bool) finding {
	m, err := running[*endpoints.Measurement](s.live)
	if err != nil {
		return unreadable(err)
	}
	var status endpoints.Status
	if confirm {
		status, err = m.Status(s.live.cluster.ctx)
		if err != nil {
			return unreadable(err)
		}
	} else {
		status = m.Peek()
	}
	switch {
	case len(status.Unknown) > 0:
		return unreadable(errors.New(strings.Join(status.Unknown, "; ")))
	case status.Compared == 0:
		return finding{unknown: true, found: "no Service with a selector"}
	}
	found := fmt.Sprintf("%s in %s", plural(len(status.Differences), "difference"), plural(status.Compared, "Service"))
	f := finding{holds: status.Consistent(), found: found}
	if !f.holds {
		f.details = strings.Split(status.String(), "\n")
	}
	return f
}

// HaveConsistentEndpoints succeeds when the EndpointSlices and Endpoints of the [Services] are, right now,
// what their pods call for. To allow for lag throughout a test, start the EndpointsConsistency measurement instead.
func HaveConsistentEndpoints() types.GomegaMatcher {
	return &liveMatcher[*Services]{
		name: "HaveConsistentEndpoints", subjects: "k.Services(namespace, selector)", expected: "have consistent endpoints",
		look: (*Services).look,
	}
}
