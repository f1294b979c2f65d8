package compare

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// track is one metric through a list of runs.
type track struct {
	Subject
	name   string
	labels map[string]string
	unit   reports.Unit
	better reports.Direction
	exact  bool
	// mixedUnits is set when the runs disagree on the unit.
	mixedUnits bool
	readings   []reading
}

// reading is a metric's value in one run, and the ends of the range in which it truly lies.
type reading struct {
	run              int
	value, low, high float64
}

// correctnessCounts compare exactly even in a report that does not mark them.
var correctnessCounts = []string{"missing", "extra", "mismatched", "unfinished", "violations"}

// match lines up the metrics of all runs, in the order in which they first appear.
// The last gather of a measurement matches the last, and earlier ones match by their number.
func match(runs []*reports.Report) []*track {
	var tracks []*track
	bySubject := map[Subject]*track{}
	for run, r := range runs {
		names := newNamer(r.Run)
		subjects := gathers(r, names)
		for i, result := range r.Measurements {
			for _, m := range result.Metrics {
				if math.IsNaN(m.Value) || math.IsInf(m.Value, 0) {
					continue
				}
				written := m
				m.Labels = names.labels(m.Labels)
				key := subjects[i]
				key.Metric = m.ID()
				shown := key
				shown.Metric, shown.Identifier = written.ID(), result.Identifier
				t := bySubject[key]
				if t == nil {
					t = &track{Subject: shown, name: m.Name, labels: written.Labels, unit: m.Unit}
					bySubject[key] = t
					tracks = append(tracks, t)
				}
				// A name keeps its own spelling for as long as every run shares it.
				if t.Subject != shown {
					t.Subject, t.labels = key, m.Labels
				}
				t.add(run, m)
			}
		}
	}
	return tracks
}

// gathers returns the subject, without a metric, of each of a run's results.
func gathers(r *reports.Report, names namer) []Subject {
	subjects := make([]Subject, len(r.Measurements))
	count, last := map[Subject]int{}, map[Subject]int{}
	for i, result := range r.Measurements {
		s := Subject{Method: result.Method, Identifier: names.general(result.Identifier)}
		if len(r.Run.Clusters) > 1 {
			s.Cluster = result.Cluster
		}
		count[s]++
		last[s] = i
		s.Gather = count[s]
		subjects[i] = s
	}
	for _, i := range last {
		subjects[i].Gather = 0
	}
	return subjects
}

func (t *track) add(run int, m reports.Metric) {
	// A metric that gates in any run gates, so that new runs cannot slip past by calling it neutral.
	if m.Better == reports.Lower || m.Better == reports.Higher {
		t.better = m.Better
	} else if t.better == "" {
		t.better = reports.Neutral
	}
	t.exact = t.exact || m.Exact || m.Unit == reports.Count && slices.Contains(correctnessCounts, m.Name)
	t.mixedUnits = t.mixedUnits || m.Unit != t.unit
	low, high := m.Bounds()
	next := reading{run, m.Value, min(low, m.Value), max(high, m.Value)}
	n := len(t.readings)
	if n == 0 || t.readings[n-1].run != run {
		t.readings = append(t.readings, next)
		return
	}
	// Objects that differ only in their generated names count as the worst of them.
	worse := math.Max
	if t.better == reports.Higher {
		worse = math.Min
	}
	was := t.readings[n-1]
	t.readings[n-1] = reading{run, worse(was.value, next.value), worse(was.low, next.low), worse(was.high, next.high)}
}

// Kubernetes draws generated names from an alphabet with no vowels, so that they never spell a word.
const generated = `[bcdfghjklmnpqrstvwxz2456789]`

var (
	defaultPrefix = regexp.MustCompile(`\btest-[a-z0-9]{6}(-\d+)\b`)
	uid           = regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)
	// A Deployment's pod is known by its two suffixes; other pods only by the label's key.
	deploymentPod = regexp.MustCompile(`-` + generated + `{6,10}-` + generated + `{5}($|[/_])`)
	podSuffix     = regexp.MustCompile(`(-[a-z0-9]{8,10})?-[a-z0-9]{5}($|/)`)
)

// namer replaces the parts of names that one run made up.
type namer struct {
	id, prefix *regexp.Regexp
	known      map[[2]string]string
}

func newNamer(run reports.Run) namer {
	n := namer{known: map[[2]string]string{}}
	// A very short id would be found in names by chance.
	if len(run.ID) >= 4 {
		n.id, _ = regexp.Compile(`\b` + regexp.QuoteMeta(run.ID) + `\b`) // nil if the id is not UTF-8
	}
	if run.NamespacePrefix != "" {
		n.prefix, _ = regexp.Compile(`(^|[^\w-])` + regexp.QuoteMeta(run.NamespacePrefix) + `(-\d+)\b`)
	}
	return n
}

func (n namer) general(name string) string {
	if n.prefix != nil {
		name = n.prefix.ReplaceAllString(name, "$1*$2")
	}
	if n.id != nil {
		name = n.id.ReplaceAllString(name, "*")
	}
	if !strings.Contains(name, "-") {
		return name
	}
	return uid.ReplaceAllString(defaultPrefix.ReplaceAllString(name, "*$1"), "*")
}

func (n namer) labels(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return labels
	}
	labels = maps.Clone(labels)
	for key, value := range labels {
		general, ok := n.known[[2]string{key, value}]
		if !ok {
			general = deploymentPod.ReplaceAllString(n.general(value), "-*$1")
			if strings.EqualFold(key, "pod") && !strings.HasSuffix(general, "-*") {
				general = podSuffix.ReplaceAllStringFunc(general, generalPod)
			}
			n.known[[2]string{key, value}] = general
		}
		labels[key] = general
	}
	return labels
}

// generalPod drops a suffix unless it reads as a word, as in "kube-proxy".
func generalPod(suffix string) string {
	name, slash := strings.CutSuffix(suffix, "/")
	kept, last := name[:len(name)-6], name[len(name)-5:]
	if strings.ContainsAny(last, "aeiouy") && !strings.ContainsAny(last, "0123456789") {
		return suffix
	}
	if strings.ContainsAny(kept, "0123456789") {
		kept = ""
	}
	if slash {
		return kept + "-*/"
	}
	return kept + "-*"
}
