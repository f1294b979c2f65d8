package expect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// T is what the package needs of *testing.T or GinkgoT().
type T interface {
	Helper()
	Name() string
	Failed() bool
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Cluster is one test's view of a cluster. It is safe for concurrent use.
type Cluster struct {
	t       T
	env     *framework.Env
	ctx     context.Context
	options options
	started time.Time

	mu sync.Mutex
	// live has the measurements behind the subjects, so that naming an object twice watches it once.
	live     map[string]*lazy
	ordinals map[[2]string]int
	// measurements are those that the test has started.
	measurements []framework.Measurement
	// results are kept for a recording.
	results []reports.Result
}

// Option adjusts [New].
type Option func(*options)

type options struct {
	env          framework.EnvOptions
	recorder     *Recorder
	recordingDir string
}

// WithCluster names the provider's handle. Reports then record the cluster's
// provider, version and size, and measurements that need more than the API can use it.
func WithCluster(cluster clusters.Cluster) Option {
	return func(o *options) { o.env.Cluster = cluster }
}

// WithProcesses lets measurements name the processes of a set.
func WithProcesses(set *processes.Set) Option {
	return func(o *options) { o.env.Processes = set }
}

// Beside makes this a further cluster of the test, for measurements that span several.
// They know it by that name, and the first one as "main".
func Beside(first *Cluster, name string) Option {
	return func(o *options) { o.env.Beside, o.env.Name = first.env, name }
}

// RecordTo hands the test's outcome and results to a recorder. Under Ginkgo, use [WriteReport] instead.
func RecordTo(recorder *Recorder) Option {
	return func(o *options) { o.recorder = recorder }
}

// New returns a view of the cluster that config reaches. The test's clean-up ends all of its watches.
func New(t T, config *rest.Config, opts ...Option) *Cluster {
	t.Helper()
	k := &Cluster{t: t, started: time.Now(), live: map[string]*lazy{}, ordinals: map[[2]string]int{}}
	for _, apply := range opts {
		apply(&k.options)
	}
	if config == nil {
		t.Fatalf("expect.New needs a client configuration, and was given nil")
		return nil
	}
	env, err := framework.NewEnv(config, k.options.env)
	if err != nil {
		t.Fatalf("expect.New: %v", err)
		return nil
	}
	k.env = env
	finishRecording, err := k.startRecording(k.options.recordingDir)
	if err != nil {
		k.env.Close()
		t.Fatalf("expect.New: %v", err)
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	k.ctx = ctx
	t.Cleanup(func() {
		recordingErr := finishRecording()
		trust := k.env.Trust()
		cancel()
		k.env.Close()
		k.recordEnd(trust, recordingErr)
	})
	t.Cleanup(k.requireGathers) // it runs first, so that the reports have the failure
	return k
}

// recordEnd adds the end of the test to the suite's report.
func (k *Cluster) recordEnd(trust reports.Trust, recordingErr error) {
	if k.options.recorder != nil {
		k.options.recorder.finished(k.t.Name(), k.started, k.t.Failed())
	}
	part := k.part()
	part.Trust = trust
	if recordingErr != nil {
		part.Warnings = []string{"the recording is not whole: " + k.redact(recordingErr.Error())}
	}
	if recordingErr != nil || len(trust.BlindSpells) > 0 || trust.WatchLagSeconds > 0 {
		k.record(part)
	}
}

func (k *Cluster) redact(text string) string { return k.env.Redactor().Text(text) }

// Env returns the environment that the measurements run in.
func (k *Cluster) Env() *framework.Env { return k.env }

// Start starts a measurement, built in or your own, and fails the test if it cannot.
// From then on it sees every change, also a dip too short for Consistently.
// If the measurement's config sets a limit, the test fails unless it gathers the measurement.
func (k *Cluster) Start(measurement framework.Measurement) *Started {
	k.t.Helper()
	if err := measurement.Start(k.ctx, k.env); err != nil {
		k.t.Fatalf("%T could not start: %s", measurement, k.redact(err.Error()))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.measurements = append(k.measurements, measurement)
	return &Started{cluster: k, measurement: measurement, identifier: k.t.Name()}
}

// requireGathers fails a test that would pass with a limit that was never judged.
// To gather now would be too late, as the test's clean-up may have removed what was measured.
func (k *Cluster) requireGathers() {
	skipper, canSkip := k.t.(interface{ Skipped() bool })
	if k.t.Failed() || canSkip && skipper.Skipped() {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, m := range k.measurements {
		if method, keys := engine.UngatheredLimits(m); len(keys) > 0 {
			k.t.Fatalf("%s was started with %s, and never gathered: call Gather, or remove the limit", method, strings.Join(keys, " and "))
		}
	}
}

// Started is a running measurement.
type Started struct {
	cluster     *Cluster
	measurement framework.Measurement
	identifier  string
}

// GomegaString keeps Gomega from printing the measurement's fields, and with them the cluster's credentials.
func (s *Started) GomegaString() string { return fmt.Sprintf("a started %T", s.measurement) }

// As sets the identifier by which reports and comparisons know the measurement. The default is the test's name.
func (s *Started) As(identifier string) *Started {
	s.identifier = identifier
	return s
}

// Gather returns the result so far, and adds it to the suite's report. It may be called again.
func (s *Started) Gather(ctx context.Context) (reports.Result, error) {
	// The test may assert on a minimum or a maximum, which a change still in flight could break.
	result, err := engine.GatherProved(ctx, s.measurement)
	k := s.cluster
	result = redact.Copy(k.env.Redactor(), result)
	if err != nil {
		return result, k.env.Redactor().Error(err)
	}
	if result.Method == "" {
		result.Method = fmt.Sprintf("%T", s.measurement)
	}
	if result.Verdict == "" {
		result.Verdict, result.Reason = reports.Inconclusive, "the measurement gave no verdict"
	}
	result.Identifier = s.identifier
	result.Cluster = k.env.Name()
	result.Gathered = time.Now()
	key := [2]string{result.Method, result.Identifier}
	k.mu.Lock()
	k.ordinals[key]++
	result.Ordinal = k.ordinals[key]
	if k.options.recordingDir != "" {
		k.results = append(k.results, result)
	}
	k.mu.Unlock()

	part := k.part()
	part.Measurements = []reports.Result{result}
	part.Claims = unjudgedClaims(result)
	k.record(part)
	return result, nil
}

// unjudgedClaims keeps a report from passing on results that were skipped, or that have a limit in a part that was.
func unjudgedClaims(results ...reports.Result) []reports.Claim {
	var claims []reports.Claim
	for _, result := range results {
		if reason, skipped := whatWasSkipped(result); skipped {
			claims = append(claims, reports.Claim{Kind: reports.LimitClaim, What: nameOf(result), Reason: "skipped: " + reason})
		}
	}
	return claims
}

func whatWasSkipped(result reports.Result) (reason string, skipped bool) {
	if result.Verdict == reports.Skipped {
		return result.Reason, true
	}
	part, skipped := result.UnjudgedPart()
	return part.Reason, skipped
}

// lazy is a measurement that is started at its first use. A start that fails
// is tried anew at the next, so that a poll outlasts an outage.
type lazy struct {
	cluster *Cluster
	build   func() framework.Measurement

	mu      sync.Mutex
	running framework.Measurement
}

// startLimit keeps one poll of an unreachable cluster from outlasting the assertion by much.
const startLimit = 15 * time.Second

func (k *Cluster) lazy(key string, build func() framework.Measurement) *lazy {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.live[key] == nil {
		k.live[key] = &lazy{cluster: k, build: build}
	}
	return k.live[key]
}

// running returns the started measurement, which is of type M.
func running[M framework.Measurement](l *lazy) (none M, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cluster.ctx.Err() != nil {
		return none, errors.New("the test that called expect.New has ended")
	}
	if l.running == nil {
		ctx, cancel := context.WithTimeout(l.cluster.ctx, startLimit)
		defer cancel()
		m := l.build()
		if err := m.Start(ctx, l.cluster.env); err != nil {
			return none, err
		}
		l.running = m
	}
	return l.running.(M), nil
}
