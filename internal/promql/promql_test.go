package promql

import "testing"

func TestAnySpelling(t *testing.T) {
	for query, want := range map[string]string{
		`a{le="1"}`:                  `a{le=~"1|1\\.0"}`,
		`a{x="y", le != '5.0'}`:      `a{x="y", le!~"5|5\\.0"}`,
		`a{le="1000000"}`:            `a{le=~"1000000|1000000\\.0|1e\\+06"}`,
		`a{quantile="0.90"}`:         `a{quantile=~"0\\.9|0\\.90"}`,
		`a{le=~"1|5"}`:               `a{le=~"(?:1|5)(?:[.]0)?"}`,
		`a{le="0.5",le!="+Inf"}`:     "",
		`a{le="",le=~"",handle="1"}`: "",
		`a{x='le="1"'} # le="1"`:     "",
	} {
		if want == "" {
			want = query
		}
		if got := AnySpelling(query); got != want {
			t.Errorf("%s became %s, want %s", query, got, want)
		}
	}
}
