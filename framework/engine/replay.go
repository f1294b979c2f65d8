package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/reports"
)

// Replay judges a recorded run again, through the same folds and with no cluster.
type Replay struct {
	// Methods are those that the run may have used.
	Methods []framework.Method
	// Added are started when the run began to act, and gathered after its last step.
	Added []Spec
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
	p := newPlayback(r, report)
	defer p.close()
	if len(r.Added) > 0 {
		if err := p.lookAhead(ctx, recording); err != nil {
			return Replayed{}, err
		}
	}
	cut := journalfile.Read(recording, func(e journalfile.Entry) error {
		if err := cmp.Or(ctx.Err(), p.player.Play(e)); err != nil {
			return err
		}
		return p.play(e)
	})
	if cut != nil && !errors.Is(cut, journalfile.ErrCut) {
		return Replayed{}, cut
	}
	return Replayed{Results: p.results(cut), Cut: cut}, nil
}

// Method returns the method of that name. If there is none, it returns one that is not defined and has no metrics.
func (r Replay) Method(name string) framework.Method {
	for _, method := range slices.Backward(r.Methods) { // as in a scenario, a later method takes an earlier one's place
		if method.Name == name {
			return method
		}
	}
	return framework.Method{Name: name}
}

// Concerns reports whether a recorded result has the metric of an expectation.
// A metric that the params name, and the method does not, counts only if the result has a value for it.
func (r Replay) Concerns(e reports.Expectation, result reports.Result) bool {
	info, declared := r.Method(result.Method).Metric(e.Metric())
	if declared && info.IsPattern() {
		return slices.ContainsFunc(result.Metrics, func(m reports.Metric) bool { return m.Name == e.Metric() })
	}
	return declared
}

// playback is one run of a [Replay].
type playback struct {
	Replay
	report *reports.Report
	player *hub.Player
	// envs are by the name of the cluster. They are all peers of firstEnv.
	envs     map[string]*framework.Env
	firstEnv *framework.Env

	// recorded are the run's own measurements in the order of their starts. byLoop has them by the recording's number.
	recorded []*recordedFold
	byLoop   map[int]*recordedFold
	// reported has an element for each result of the report. byEntry has them by the number of their gather.
	reported []*reportedResult
	byEntry  map[int]*reportedResult

	// added has an element for each of Replay.Added, which is nil until that measurement is attached.
	added []*addedFold
	// ofGoTest marks a recording with no steps. There, an added measurement begins as soon as its objects are watched.
	ofGoTest bool
}

func newPlayback(r Replay, report *reports.Report) *playback {
	p := &playback{
		Replay:   r,
		report:   report,
		player:   hub.NewPlayer(),
		envs:     map[string]*framework.Env{},
		byLoop:   map[int]*recordedFold{},
		reported: make([]*reportedResult, len(report.Measurements)),
		byEntry:  map[int]*reportedResult{},
		added:    make([]*addedFold, len(r.Added)),
	}
	type measurement struct{ method, identifier, cluster string }
	hasLaterResult := map[measurement]bool{}
	for i, result := range slices.Backward(report.Measurements) {
		reported := &reportedResult{stored: result}
		key := measurement{result.Method, result.Identifier, result.Cluster}
		if !hasLaterResult[key] {
			reported.added = p.expectationsFor(result)
		}
		hasLaterResult[key] = true
		p.reported[i], p.byEntry[result.Entry] = reported, reported
	}
	return p
}

func (p *playback) expectationsFor(result reports.Result) (expect []reports.Expectation) {
	for _, e := range p.Expect {
		if p.Concerns(e, result) {
			expect = append(expect, e)
		}
	}
	return expect
}

// lookAhead finds the streams that are still open when the run's steps are over, and rewinds the recording.
func (p *playback) lookAhead(ctx context.Context, recording io.ReadSeeker) error {
	open := map[int]bool{}
	var began, finished bool
	err := journalfile.Read(recording, func(e journalfile.Entry) error {
		switch {
		case finished:
		case e.Kind == journalfile.Finished:
			finished = true
		case e.Kind == journalfile.Began:
			began = true
		case e.Kind == journalfile.Opened:
			open[e.ID] = true
		case e.Kind == journalfile.Closed:
			delete(open, e.ID)
		}
		return ctx.Err()
	})
	if err != nil && !errors.Is(err, journalfile.ErrCut) {
		return err
	}
	p.player.Lasting, p.ofGoTest = open, finished && !began
	_, err = recording.Seek(0, io.SeekStart)
	return err
}

// env returns the environment of the cluster that options name. Only the first call for a cluster uses the other options.
func (p *playback) env(options framework.EnvOptions) *framework.Env {
	if env := p.envs[options.Name]; env != nil {
		return env
	}
	options.Beside = p.firstEnv
	env := access.OfflineEnv(p.player.Hub(options.Name), options)
	p.envs[options.Name] = env
	p.firstEnv = cmp.Or(p.firstEnv, env)
	return env
}

func (p *playback) close() {
	for _, env := range p.envs {
		env.Close()
	}
}

// play handles an entry after the player has.
func (p *playback) play(e journalfile.Entry) error {
	defer p.startAdded()
	switch e.Kind {
	case journalfile.Cluster:
		return p.playCluster(e)
	case journalfile.Turn:
		return p.playFoldEntry(e)
	case journalfile.Began:
		p.attachAdded(true)
	case journalfile.Opened:
		p.attachAdded(false)
	case journalfile.Acted:
		p.eachAdded((*addedFold).beginWait)
	case journalfile.Finished:
		p.eachAdded((*addedFold).beginWait)
		p.eachAdded((*addedFold).readAtCheckpoint)
	}
	return nil
}

func (p *playback) playCluster(e journalfile.Entry) error {
	var c hub.ClusterNote
	if err := json.Unmarshal(e.Data, &c); err != nil {
		return err
	}
	if c.Run != p.report.Run.ID {
		return fmt.Errorf("the recording is of run %q, and the report of run %q", c.Run, p.report.Run.ID)
	}
	p.env(framework.EnvOptions{Name: c.Name, NamespacePrefix: c.NamespacePrefix, PrometheusURL: c.PrometheusURL})
	return nil
}

func (p *playback) playFoldEntry(recorded journalfile.Entry) error {
	var value json.RawMessage
	e := entry.Entry{Value: &value}
	if err := json.Unmarshal(recorded.Data, &e); err != nil {
		return err
	}
	if f := p.byLoop[recorded.ID]; f != nil {
		f.play(e, value, p.byEntry[e.Number])
	} else if e.Kind == entry.Start {
		f = p.attachRecorded(e, recorded.ID)
		p.byLoop[recorded.ID] = f
		p.recorded = append(p.recorded, f)
	}
	return nil
}

// results is called when the whole recording has been played. cut is why it ended early, or nil.
func (p *playback) results(cut error) []reports.Result {
	var results []reports.Result
	for _, reported := range p.reported {
		results = append(results, reported.result(p.report.Steps, cut))
	}
	wasKilled := cut != nil && !p.report.Run.Finished
	for _, f := range p.recorded {
		if wasKilled && f.isRunning() && f.spec.Identifier != "" {
			results = append(results, f.named(f.readCutShort(cut, f.ownTerms())))
		}
	}
	for i, spec := range p.Added {
		f := p.added[i]
		if f == nil {
			f = &addedFold{replayedFold: &replayedFold{spec: spec, failure: cmp.Or(cut, errNeverActed)}}
		}
		results = append(results, f.named(f.result(cut)))
	}
	return results
}
