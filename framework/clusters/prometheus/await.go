package prometheus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/poll"
)

// patience comes on top of the intervals. Prometheus takes up to 10 s to learn of a target.
const patience = time.Minute

// clockSlack is more than Prometheus moves a sample's time to put it on its schedule.
const clockSlack = 10 * time.Millisecond

// Await implements [framework.Prometheus].
func (s *Server) Await(ctx context.Context, since time.Time) (none framework.Scrapes, _ error) {
	after, least := time.Now(), 1
	if !since.IsZero() {
		least = 2 // for a rate
		if second := since.Add(s.config.Interval); second.After(after) {
			after = second
		}
	}
	limit := patience + 4*s.config.Interval
	late := fmt.Errorf("Prometheus had no fresh scrape of each target within %v", limit) //nolint:staticcheck // a name
	ctx, cancel := context.WithTimeoutCause(ctx, limit, late)
	defer cancel()
	var expected []string
	for job := range s.relay.jobs {
		targets, err := s.relay.refresh(ctx, job)
		if err != nil {
			return none, fmt.Errorf("Prometheus' targets could not be listed: %w", err) //nolint:staticcheck // a name
		}
		expected = slices.AppendSeq(expected, maps.Keys(targets))
	}
	client := &http.Client{Transport: &http.Transport{}}
	defer client.CloseIdleConnections()
	var latest []status
	var exitErr error
	err := poll.Until(ctx, 100*time.Millisecond, func(ctx context.Context) (err error) {
		latest, err = s.freshTargets(ctx, client, expected, after, least)
		if err != nil && s.ended.Err() != nil {
			exitErr = context.Cause(s.ended)
			return nil // there is nothing more to wait for
		}
		return err
	})
	if err := cmp.Or(exitErr, err); err != nil {
		return none, err
	}
	return s.describe(ctx, latest), nil
}

// status is what Prometheus says of a target.
type status struct {
	DiscoveredLabels, Labels map[string]string
	Health, LastError        string
	LastScrape               time.Time
}

// freshTargets returns the targets once each has least scrapes stored, the last of which began after the given time.
// Until then it returns an error that says what is missing.
func (s *Server) freshTargets(
	ctx context.Context, client *http.Client, expected []string, after time.Time, least int,
) (latest []status, _ error) {
	var targets struct{ ActiveTargets, DroppedTargets []status }
	if err := s.ask(ctx, client, "targets", &targets); err != nil {
		return nil, err
	}
	known := map[string]bool{}
	for _, t := range targets.DroppedTargets {
		known[t.DiscoveredLabels[idLabel]] = true
	}
	for _, t := range targets.ActiveTargets {
		id := t.DiscoveredLabels[idLabel]
		if _, current := s.relay.lookUp(id); !current || !slices.Contains(expected, id) {
			continue
		} else if !t.LastScrape.After(after) {
			return nil, fmt.Errorf("%s has had none", t.Labels["instance"])
		}
		known[id] = true
		latest = append(latest, t)
	}
	for _, id := range expected {
		if t, current := s.relay.lookUp(id); current && !known[id] {
			return nil, fmt.Errorf("it does not know of %s yet", t.instance)
		}
	}
	// A scrape is listed a moment before it can be queried, and rules are later still.
	times := "timestamp(up)"
	if s.hasRules {
		times = rulesSeenSeries
	}
	distinct := map[string]bool{} // two paths of one port have one series up
	for _, t := range latest {
		distinct[fmt.Sprint(t.Labels)] = true
	}
	var stored struct{ Result []json.RawMessage }
	ready := fmt.Sprintf("count(%s >= %d / 1000 and count_over_time(up[%dms]) >= %d) >= %d",
		times, after.UnixMilli()-clockSlack.Milliseconds(), (patience + 4*s.config.Interval).Milliseconds(), least, len(distinct))
	err := s.ask(ctx, client, "query?query="+url.QueryEscape(ready), &stored)
	if err == nil && len(stored.Result) == 0 {
		err = errors.New("the last ones are not stored yet")
	}
	return latest, err
}

func (s *Server) ask(ctx context.Context, client *http.Client, path string, data any) error {
	body, err := endpoint.Open(ctx, client, s.url+"/api/v1/"+path, "", "")
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(&struct{ Data any }{data})
}

func (s *Server) describe(ctx context.Context, latest []status) framework.Scrapes {
	now, step := time.Now(), max(s.config.Interval.Milliseconds(), 1)
	first := now
	for _, t := range latest {
		if t.LastScrape.Before(first) {
			first = t.LastScrape
		}
	}
	return framework.Scrapes{
		First: first.Add(-clockSlack), Step: time.UnixMilli((now.UnixMilli()/step + 1) * step),
		Unscraped: s.explain(ctx, slices.DeleteFunc(latest, func(t status) bool { return t.Health == "up" })),
	}
}

// explain asks each target again, as Prometheus knows only the status of the relay's answer.
func (s *Server) explain(ctx context.Context, down []status) (all []framework.Unscraped) {
	slices.SortFunc(down, func(a, b status) int { return cmp.Compare(a.DiscoveredLabels[idLabel], b.DiscoveredLabels[idLabel]) })
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, d := range down {
		why := d.LastError
		if t, current := s.relay.lookUp(d.DiscoveredLabels[idLabel]); current {
			if err := t.check(brief); err != nil && brief.Err() == nil {
				why = err.Error()
			}
		}
		all = append(all, framework.Unscraped{
			Job:      d.Labels["job"],
			Endpoint: d.Labels["endpoint"],
			Why:      d.Labels["instance"] + " could not be scraped: " + why,
		})
	}
	if servers, _ := endpoint.LiveServers(ctx, s.relay.client.Core.RESTClient()); servers > 1 { // with no count, there is no sign of others
		why := fmt.Sprintf("only one of %d API servers is scraped", servers)
		all = append(all, framework.Unscraped{Job: masterJob, Endpoint: apiServerEndpoint, Why: why})
	}
	return all
}
