package prometheus

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/plimsoll/plimsoll/internal/exposition"
)

func TestANewCounterBeginsAtZero(t *testing.T) {
	t.Parallel()
	const (
		old   = "# TYPE a counter\na{code=\"200\"} 9\n"
		later = old + "a{code=\"} 5\"} 3\na{own=\"time\"} 3 77\n# TYPE g gauge\ng 4\n# TYPE h histogram\nh_bucket{le=\"1\"} 2\nh_other 1\n" +
			"# TYPE s summary\ns{quantile=\"0.5\"} 2\ns_count 2\nuntyped 1\n"
	)
	format := exposition.Text
	added := func(c *counters, page string, at int64) (zeros string) {
		t.Helper()
		var out, rest strings.Builder
		if err := c.copy(&out, strings.NewReader(page), format, time.UnixMilli(at)); err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(out.String()) {
			if strings.Contains(line, "} 0 ") {
				zeros += line
			} else {
				rest.WriteString(line)
			}
		}
		if rest.String() != page {
			t.Errorf("the page became %q", rest.String())
		}
		return zeros
	}
	c := newCounters()
	if got := added(c, old, 1000); got != "" {
		t.Errorf("a target of unknown age got %q", got)
	}
	if c.copy(io.Discard, io.MultiReader(strings.NewReader(later), iotest.ErrReader(io.ErrUnexpectedEOF)), format, time.UnixMilli(2000)) == nil {
		t.Error("half a page passed")
	}
	if got, want := added(c, later, 3000), `a{code="} 5",plimsoll_zero=""} 0 1000
h_bucket{le="1",plimsoll_zero=""} 0 1000
s_count{plimsoll_zero=""} 0 1000
`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := added(c, old, 4000) + added(c, later, 5000); got != "" {
		t.Errorf("counters that came back got %q", got)
	}
	c = newCounters()
	c.absent = time.UnixMilli(500)
	if got := added(c, old, 1000); got != `a{code="200",plimsoll_zero=""} 0 500`+"\n" {
		t.Errorf("a new target got %q", got)
	}
	format = exposition.OpenMetrics
	const exemplar = "# TYPE jobs counter\njobs_total 1 # {trace=\"a\"} 1.0\njobs_created 5\n# EOF\n"
	if got := added(c, exemplar, 2000); got != `jobs_total{plimsoll_zero=""} 0 1.000`+"\n" {
		t.Errorf("OpenMetrics got %q", got)
	}
}
