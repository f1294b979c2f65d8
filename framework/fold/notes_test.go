package fold

import "testing"

func TestParamsAreRecordedAsTheyAreOrNotAtAll(t *testing.T) {
	type config struct {
		URL  string `json:"url"`
		Kind string `json:"kind"`
		Rule string `json:"rule"`
	}
	for given, want := range map[config]string{
		{URL: "https://me:hunter2@host/metrics?token=hunter2"}:      `{"url":"https://host/metrics"}`,
		{Rule: "object.spec.url.matches('://[a-z]+@')"}:             withheldParams,
		{Kind: "Secret", Rule: "object.data.key == 'hunter2'"}:      withheldParams,
		{Kind: "Secret", Rule: "has(object.metadata.generateName)"}: `{"kind":"Secret","rule":"has(object.metadata.generateName)"}`,
	} {
		if got := *paramsOf(given); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
