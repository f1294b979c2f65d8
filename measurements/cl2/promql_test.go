package cl2

import (
	"fmt"
	"testing"
)

func TestTheSeriesOfAQuery(t *testing.T) {
	t.Parallel()
	for query, want := range map[string]string{
		`vector(1)`: "",
		`max_over_time(sum(irate(a_total{verb="POST", b=~"x}y|z"}[1m]))[60s:5s])`:                       "a_total",
		`histogram_quantile(0.99, sum by (le, verb) (rate(a_bucket[5m] offset 1h))) * 1e3`:              "a_bucket",
		"sum(a:b:c) WITHOUT (x) / on(pod) group_left(node) kube_pod_info > bool 0x1f # not_this\n or b": "a:b:c kube_pod_info b",
		`a * on (x) group_right (y) (b) unless(c) and a @ end() < Inf`:                                  "a b c",
		`label_replace(a, 'to', "$1", "from", "(.*)\"")`:                                                "a",
		`a {code="500", job =~ 'x|"y'} / a{pod!="#"}`:                                                   `a{job=~'x|"y'} a{pod!="#"}`,
		`count({__name__=~"a_.*"}) or {kind="b"}`:                                                       `{__name__=~"a_.*"} {kind="b"}`,
	} {
		if got := fmt.Sprint(outlineOf(query).series); got != "["+want+"]" {
			t.Errorf("%s names %s, want %s", query, got, want)
		}
	}
}
