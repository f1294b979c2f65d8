package expect

import (
	"errors"
	"strings"
	"time"

	"github.com/onsi/gomega/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/readiness"
)

const probePeriod = 250 * time.Millisecond

// String names the cluster.
func (k *Cluster) String() string { return "cluster " + k.env.Name() }

// GomegaString keeps Gomega from printing the cluster's fields, and with them its credentials.
func (k *Cluster) GomegaString() string { return k.String() }

func (k *Cluster) cluster() *Cluster { return k }

func (k *Cluster) lookReady(confirm bool) finding {
	live := k.lazy("readiness", func() framework.Measurement {
		return readiness.New(readiness.Config{Period: probePeriod, FailureThreshold: 1})
	})
	m, err := running[*readiness.Measurement](live)
	if err != nil {
		return unreadable(err)
	}
	if confirm {
		if _, err := m.Gather(k.ctx); err != nil {
			return unreadable(err)
		}
	}
	statuses := m.Statuses()
	if len(statuses) == 0 {
		return unreadable(errors.New("no probe has ended"))
	}
	s := statuses[0]
	f := finding{
		holds:   s.Probed == readiness.Ready,
		unknown: s.Probed == readiness.Unauthorised,
		found:   "it " + strings.ReplaceAll(string(s.Probed), "_", " "),
	}
	if !f.holds && s.Message != "" {
		f.details = []string{s.Message}
	}
	return f
}

// BeReady succeeds when a [Cluster]'s API server passes a fresh probe of /readyz. Its negation succeeds when
// the server fails the probe or does not answer. Refused credentials satisfy neither.
func BeReady() types.GomegaMatcher {
	return &liveMatcher[*Cluster]{name: "BeReady", subjects: "what expect.New returns", expected: "be ready", look: (*Cluster).lookReady}
}
