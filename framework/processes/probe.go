package processes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	probeTimeout = 2 * time.Second
	// The pause between two checks is this share of the time so far, so that it adds little to a quick start or a slow one.
	probeShare                            = 16
	shortestProbePause, longestProbePause = 2 * time.Millisecond, 250 * time.Millisecond
)

// probe marks a run ready at the first check that it passes.
func (r *replica) probe(ctx context.Context, run *run) {
	began := time.Now()
	for {
		err := run.check(ctx)
		r.update(run, func() {
			run.probed = err == nil
			if err != nil {
				run.trouble = err.Error()
			} else if run.State == Starting {
				run.State = Ready
			}
		})
		pause := min(max(time.Since(began)/probeShare, shortestProbePause), longestProbePause)
		if err == nil || !times.Sleep(ctx, pause) {
			return
		}
	}
}

// check also wants the webhook port open, which a manager's own probe seldom waits for.
func (r *run) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	spec := r.build.Spec
	var err error
	switch probe := spec.Ready; {
	case probe == nil:
	case probe.Path == "":
		err = r.listens(ctx, probe.Port)
	default:
		err = r.answers(ctx, probe.Port, probe.Path)
	}
	if err == nil && spec.Webhook != nil {
		err = r.listens(ctx, spec.Webhook.Port)
	}
	return err
}

func (r *run) listens(ctx context.Context, port string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", loopback.Address(r.Ports[port]))
	if err != nil {
		return fmt.Errorf("port %s: %w", port, err)
	}
	return conn.Close()
}

func (r *run) answers(ctx context.Context, port, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+loopback.Address(r.Ports[port])+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // follows no redirect off this machine
	if err != nil {
		return fmt.Errorf("port %s: %w", port, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s answers %s", path, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
