//go:build soak

package replicas_test

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"testing"
	"time"

	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func TestSoakClusterLoaderWaitEndsWhenTheClusterIsGone(t *testing.T) {
	config, client, namespace := onCluster(t)
	proxy := faultproxy.New(t, config)
	client.Create(objects.Deployment(namespace, "web", 1))
	m := byName(t, controlled, "{apiVersion: apps/v1, kind: Deployment, operationTimeout: 1s, namespace: "+namespace+"}")
	resulttest.Start(t, proxy.Config(), m)
	proxy.Refuse(http.StatusServiceUnavailable, math.MaxInt)
	proxy.CutWatches()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	result, err := m.Gather(ctx)
	if err != nil || ctx.Err() != nil {
		t.Fatalf("the wait did not end by itself: %v", cmp.Or(err, ctx.Err()))
	}
	resulttest.Check(t, result, reports.Inconclusive)
}

func TestSoakVerdictsAgreeWithTheControllers(t *testing.T) { compareWithControllers(t, 100, 2200) }

func TestSoakDaemonSetCountEqualsTheControllers(t *testing.T) { compareDaemonSetCounts(t, 20) }
