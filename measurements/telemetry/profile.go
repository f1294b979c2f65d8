package telemetry

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/reports"
)

const profileName = "Profile"

// profileKind is one that Go's net/http/pprof serves. sample is the type of value that is listed.
type profileKind struct {
	name, sample string
	total        framework.MetricInfo
}

func profileKinds() []profileKind {
	of := func(name, sample, metric string, unit reports.Unit, doc string) profileKind {
		return profileKind{name, sample, framework.MetricInfo{Name: metric, Unit: unit, Doc: doc + ", by the label instance."}}
	}
	return []profileKind{
		of("cpu", "cpu", "cpu.sampled", reports.Seconds, "CPU time in the samples"),
		of("heap", "inuse_space", "heap.bytes", reports.Bytes, "Memory in use at the last garbage collection"),
		of("allocs", "alloc_space", "allocs.bytes", reports.Bytes, "Memory allocated since the program began"),
		of("goroutine", "goroutine", "goroutines", reports.Count, "Goroutines at the gather"),
		of("block", "delay", "block.seconds", reports.Seconds, "Time spent blocked since the program began, if it records that"),
		of("mutex", "delay", "mutex.seconds", reports.Seconds, "Time spent waiting for locks since the program began, if it records that"),
	}
}

// ProfileConfig is the params of Profile.
type ProfileConfig struct {
	Target
	Profiles []string      `json:"profiles" doc:"Any of cpu, heap, allocs, goroutine, block and mutex. Default: cpu and heap."`
	Period   time.Duration `json:"period" min:"0" doc:"Time from one two-second CPU sample to the next. Default: they follow each other with no pause."`
}

func (c ProfileConfig) kinds() []profileKind {
	if len(c.Profiles) == 0 {
		return profileKinds()[:2]
	}
	return slices.DeleteFunc(profileKinds(), func(k profileKind) bool { return !slices.Contains(c.Profiles, k.name) })
}

// Validate reports all that is wrong with the config.
func (c ProfileConfig) Validate() error {
	problems := []error{c.Target.Validate(), params.Validate(c)}
	for _, name := range c.Profiles {
		if !slices.ContainsFunc(c.kinds(), func(k profileKind) bool { return k.name == name }) {
			problems = append(problems, fmt.Errorf("profiles has %q, which is not cpu, heap, allocs, goroutine, block or mutex", name))
		}
	}
	if address, err := url.Parse(c.URL); err == nil && (address.RawQuery != "" || strings.Contains(address.Path, pprofPath)) {
		problems = append(problems, fmt.Errorf("url must end before %s, which is appended to it", pprofPath))
	}
	return errors.Join(problems...)
}

func profileMethod() framework.Method {
	method := framework.Method{
		Name:     profileName,
		Summary:  "Saves pprof profiles of a process, a URL, a control-plane component or pods, and lists their top functions.",
		PassRule: "Each profile was read from each instance that is running.",
	}
	for _, kind := range profileKinds() {
		method.Metrics = append(method.Metrics, kind.total)
	}
	return fold.Define[ProfileConfig](method, func() *profiler { return &profiler{} })
}

// NewProfile returns a measurement that has yet to be started. It saves files only if the environment has an OutputDir.
func NewProfile(config ProfileConfig) *fold.Measurement[ProfileConfig] {
	return fold.New(profileName, config, &profiler{})
}

// digest is what the report says of one profile. Trouble is why there is none.
type digest struct {
	Kind, Instance, File, Trouble string
	Total                         float64
	Samples                       int
	Top                           []share
}

// share is what one function accounts for by itself.
type share struct {
	Function string
	Value    float64
}

type profiler struct{ digests []digest }

func (m *profiler) Attach(sources *fold.Sources, config ProfileConfig) error {
	m.digests = nil
	sources.Env().Redactor().AddNamed("url", config.URL)
	fold.Poll(sources, profiles(sources.Env(), config), func(r fold.Reading[[]digest]) { m.digests = r.Value })
	return nil
}

func (m *profiler) Write(sheet *fold.Sheet, config ProfileConfig) {
	for _, kind := range config.kinds() {
		found := false
		for _, d := range m.digests {
			if d.Kind == kind.name {
				found = true
				d.write(sheet, kind)
			}
		}
		if !found {
			sheet.Doubt(fmt.Sprintf("%s gave no %s profile, as nothing of it is running", config.Describe(), kind.name))
		}
	}
}

func (d digest) write(sheet *fold.Sheet, kind profileKind) {
	text := fmt.Sprintf("%s profile of %s", d.Kind, d.Instance)
	if d.File != "" {
		text += ", in " + d.File
	}
	if d.Trouble != "" {
		sheet.Doubt(fmt.Sprintf("no %s: %s", text, d.Trouble))
		return
	}
	sheet.With("instance", d.Instance).Current(kind.total.Of(d.Total, d.Samples))
	sheet.Decide("", reports.Pass, "")
	var top []string
	for _, s := range d.Top {
		top = append(top, fmt.Sprintf("%s %s (%.0f%%)", s.Function, kind.total.Unit.Format(s.Value), 100*s.Value/d.Total))
	}
	if len(top) > 0 {
		text += ": " + strings.Join(top, ", ")
	}
	sheet.Notef("%s", text)
}
