package fold

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/tape"
	"github.com/plimsoll/plimsoll/reports"
)

// Replay judges a recorded run again, through the same folds and with no cluster.
type Replay struct {
	// Methods are those that the run may have used.
	Methods []framework.Method
	// Added are started when the run began to act, and gathered after its last step.
	Added []Call
	// Expect adds each expectation to the last result of every recorded measurement that has its metric.
	Expect []reports.Expectation
}

// Replayed is what a replay found.
type Replayed struct {
	// Results are the report's, in its order, then those of measurements that a kill left ungathered, then the added ones.
	Results []reports.Result
	// Cut is why the recording ends before its run did, or nil.
	Cut error
}

// Run plays a recording. report is that of the same run. An error means that the recording cannot be trusted at all.
func (r Replay) Run(ctx context.Context, recording io.ReadSeeker, report *reports.Report) (Replayed, error) {
	p := &playing{
		Replay: r, player: hub.NewPlayer(), envs: map[string]*framework.Env{},
		actors: map[int]*actor{}, wanted: map[int]*wanted{}, added: make([]*actor, len(r.Added)),
	}
	defer p.close()
	p.want(report.Measurements)
	if len(r.Added) > 0 {
		var err error
		if p.player.Lasting, p.stepless, err = lastingStreams(ctx, recording); err != nil {
			return Replayed{}, err
		}
	}
	cut := tape.Read(recording, func(e tape.Entry) error { return cmp.Or(ctx.Err(), p.player.Play(e), p.play(e, report.Run.ID)) })
	if cut != nil && !errors.Is(cut, tape.ErrCut) {
		return Replayed{}, cut
	}
	var results []reports.Result
	for i, recorded := range report.Measurements {
		results = append(results, doubtSkipped(p.outcomeFor(recorded, p.extra[i], cut), p.extra[i]))
	}
	for _, a := range p.inOrder {
		if cut != nil && !report.Run.Finished && a.open() && a.call.Identifier != "" {
			results = append(results, a.named(a.readCutShort(cut)))
		}
	}
	for i, call := range r.Added {
		results = append(results, doubtSkipped(p.addedOutcome(i, call, cut), call.Expect))
	}
	return Replayed{results, cut}, nil
}

// lastingStreams reads ahead for the streams that are still open when the run's steps are over.
func lastingStreams(ctx context.Context, recording io.ReadSeeker) (open map[int]bool, stepless bool, err error) {
	open = map[int]bool{}
	var began, finished bool
	err = tape.Read(recording, func(e tape.Entry) error {
		switch finished = finished || e.Kind == tape.Finished; {
		case finished:
		case e.Kind == tape.Began:
			began = true
		case e.Kind == tape.Opened:
			open[e.ID] = true
		case e.Kind == tape.Closed:
			delete(open, e.ID)
		}
		return ctx.Err()
	})
	if err == nil || errors.Is(err, tape.ErrCut) {
		_, err = recording.Seek(0, io.SeekStart)
	}
	return open, finished && !began, err
}

type playing struct {
	Replay
	player *hub.Player
	envs   map[string]*framework.Env
	first  *framework.Env
	// actors are the recorded measurements, by their loop's number.
	actors  map[int]*actor
	inOrder []*actor
	added   []*actor
	// stepless marks the recording of a test, where an added measurement begins as soon as its objects are watched.
	stepless bool
	// wanted are the gathers that the report has, by number. extra are the added expectations, by place in the report.
	wanted map[int]*wanted
	extra  map[int][]reports.Expectation
}

type wanted struct {
	extra     []reports.Expectation
	actor     *actor
	gathering *gathering
	concluded bool
	unproven  error
}

func (p *playing) want(results []reports.Result) {
	p.extra = map[int][]reports.Expectation{}
	seen := map[[3]string]bool{}
	for i, result := range slices.Backward(results) {
		key := [3]string{result.Method, result.Identifier, result.Cluster}
		for _, e := range p.Expect {
			if _, has := p.method(result.Method).Metric(e.Metric()); has && !seen[key] {
				p.extra[i] = append(p.extra[i], e)
			}
		}
		seen[key], p.wanted[result.Entry] = true, &wanted{extra: p.extra[i]}
	}
}

func (p *playing) method(name string) framework.Method {
	if at := slices.IndexFunc(p.Methods, func(m framework.Method) bool { return m.Name == name }); at >= 0 {
		return p.Methods[at]
	}
	return framework.Method{Name: name}
}

func (p *playing) env(options framework.EnvOptions) *framework.Env {
	if p.envs[options.Name] == nil {
		// Port 0 refuses every connection, and no fold is asked to make one.
		options.Beside = p.first
		p.envs[options.Name] = framework.NewEnvOnHub(p.player.Hub(options.Name), &rest.Config{Host: "http://127.0.0.1:0"}, options)
		p.first = cmp.Or(p.first, p.envs[options.Name])
	}
	return p.envs[options.Name]
}

func (p *playing) close() {
	for _, env := range p.envs {
		env.Close()
	}
}

func (p *playing) play(e tape.Entry, runID string) error {
	defer p.startAdded()
	switch e.Kind {
	case tape.Cluster:
		var c hub.ClusterNote
		if err := json.Unmarshal(e.Data, &c); err != nil {
			return err
		}
		if c.Run != runID {
			return fmt.Errorf("the recording is of run %q, and the report of run %q", c.Run, runID)
		}
		p.env(framework.EnvOptions{Name: c.Name, NamespacePrefix: c.NamespacePrefix, PrometheusURL: c.PrometheusURL})
	case tape.Began, tape.Opened:
		for i, call := range p.Added {
			if a := p.added[i]; a == nil && e.Kind == tape.Began || p.stepless && (a == nil || !a.started && a.lost() != nil) {
				p.added[i] = p.cast(call, 0)
			}
		}
	case tape.Acted, tape.Finished:
		for _, a := range p.added {
			if a == nil {
				continue
			}
			if a.beginWait(); e.Kind == tape.Finished {
				a.gatherAtCheckpoint()
			}
		}
	case tape.Turn:
		var value json.RawMessage
		n := note{Value: &value}
		if err := json.Unmarshal(e.Data, &n); err != nil {
			return err
		}
		if n.Turn == turnStart && p.actors[e.ID] == nil {
			p.actors[e.ID] = p.castRecorded(n, e.ID)
			p.inOrder = append(p.inOrder, p.actors[e.ID])
		} else if a := p.actors[e.ID]; a != nil {
			a.take(n, value, p.wanted[n.Number])
		}
	}
	return nil
}
