package entry

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/redact"
)

func TestParamsAreRecordedAsTheyAreOrNotAtAll(t *testing.T) {
	type config struct {
		URL     string `json:"url" recorded:"address"`
		Command string `json:"command" recorded:"no"`
		Rule    string `json:"rule"`
	}
	redactor := redact.New()
	redactor.Add("hunter2-9f3a")
	for given, want := range map[config]string{
		{URL: "https://me:hunter2-9f3a@host/metrics?token=hunter2-9f3a"}: `{"url":"https://host/metrics"}`,
		{Rule: "object.data.key == 'hunter2-9f3a'"}:                      withheldParams,
		{Rule: "object.spec.db == 'postgres://me:unheard-of@db/shop'"}:   withheldParams,
		{Command: "login hunter2-9f3a", Rule: "has(object.spec)"}:        `{"rule":"has(object.spec)"}`,
	} {
		if got := *EncodeParams(redactor, &given); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestParamsThatReadASecretOrAConfigMapAreNotRecorded(t *testing.T) {
	type config struct {
		Kind string `json:"kind"`
		Rule string `json:"rule"`
	}
	for given, want := range map[config]string{
		{"ConfigMap", "object.data.colour == 'blue'"}:          withheldParams,
		{"Secret", "object.data.old != 'b2xk'"}:                withheldParams,
		{"Secret", "object.metadata.annotations.note == 'hi'"}: withheldParams,
		{"Secret", "has(object.metadata.labels)"}:              `{"kind":"Secret","rule":"has(object.metadata.labels)"}`,
		{"Widget", "has(object.data)"}:                         `{"kind":"Widget","rule":"has(object.data)"}`,
	} {
		if got := *EncodeParams(redact.New(), &given); got != want {
			t.Errorf("%+v gave %s, want %s", given, got, want)
		}
	}
}

func TestAnEntryOfTheFirstReleaseIsRead(t *testing.T) {
	const stored = `{"Turn":"look","Number":3,"Proofs":{"1":{"Began":"2030-01-01T00:00:00Z","Version":7,` +
		`"Err":{"Text":"away","Transient":true}}},"LastTry":true,"Err":{"Text":"cut"}}`
	var e Entry
	if err := json.Unmarshal([]byte(stored), &e); err != nil {
		t.Fatal(err)
	}
	if !errors.Is(e.CatchUps[1].Failure.Err(), hub.ErrNoAnswer) || errors.Is(e.Failure.Err(), hub.ErrNoAnswer) {
		t.Errorf("only the catch-up failed for want of an answer: %+v", e)
	}
	if again, err := json.Marshal(e); err != nil || string(again) != stored {
		t.Errorf("got %s, %v", again, err)
	}
}

func TestAnEmptyListIsReplayedAsOne(t *testing.T) {
	type config struct {
		Empty  []string `json:"empty"`
		Absent []string `json:"absent"`
	}
	var got config
	err := Entry{Params: EncodeParams(redact.New(), &config{Empty: []string{}})}.DecodeParams(&got)
	if err != nil || got.Empty == nil || got.Absent != nil {
		t.Errorf("got %#v, %v", got, err)
	}
}
