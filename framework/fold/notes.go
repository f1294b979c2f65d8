package fold

import (
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// The turns that a fold's loop takes, beside those for its watches. The names are part of the recording's format.
const (
	turnStart   = "start"
	turnStarted = "started"
	turnRefresh = "refresh"
	turnReply   = "reply"
	turnBegin   = "begin"
	turnLook    = "look"
	turnResult  = "result"
	turnEnd     = "end"
	turnClose   = "close"
	// turnCode ran Go code of the caller's, which a replay does not have.
	turnCode = "code"
)

// note is a turn as it is recorded.
type note struct {
	Turn string
	// Number is that of a gather, a source or a request.
	Number int `json:",omitempty"`

	Method, Identifier, Cluster, Action string   `json:",omitempty"`
	Params                              *string  `json:",omitempty"`
	Expect                              []string `json:",omitempty"`

	Proofs             proofs `json:",omitempty"`
	LastTry, OutOfTime bool   `json:",omitempty"`
	Value              any    `json:",omitempty"`
	// Err is why a request failed, a wait was cut short, or a history was not proved.
	Err *failure `json:",omitempty"`
}

// failure is an error as it is recorded.
type failure struct {
	Text      string
	Transient bool `json:",omitempty"`
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{withoutPasswords(err.Error()), errors.Is(err, hub.ErrNoAnswer)}
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool { return f.Transient && target == hub.ErrNoAnswer }

func (f *failure) orNil() error {
	if f == nil {
		return nil
	}
	return f
}

type proofNote struct {
	Began   time.Time
	Version uint64   `json:",omitempty"`
	Err     *failure `json:",omitempty"`
}

func (p proof) MarshalJSON() ([]byte, error) {
	return json.Marshal(proofNote{p.began, p.mark.Version, failureOf(p.err)})
}

func (p *proof) UnmarshalJSON(data []byte) error {
	var n proofNote
	err := json.Unmarshal(data, &n)
	*p = proof{began: n.Began, mark: hub.Mark{Version: n.Version}, err: n.Err.orNil()}
	return err
}

var userInURL = regexp.MustCompile(`://[^/\s"]*@`)

func withoutPasswords(text string) string { return userInURL.ReplaceAllString(text, "://") }

// withheldParams stands in place of params that could give a secret away. Such a measurement is not replayed.
const withheldParams = "withheld"

var (
	queryOfURL   = regexp.MustCompile(`[?#].*`)
	readsSecrets = regexp.MustCompile(`\b(data|binaryData|stringData|annotations)\b`)
)

// paramsOf spells a config for the recording, without the fields that have the tag `recorded:"no"`.
func paramsOf(config any) *string {
	if config == nil {
		return nil
	}
	node := userfile.Encode(config)
	if t := reflect.TypeOf(config); t.Kind() == reflect.Struct {
		for _, field := range userfile.Fields(t) {
			if t.FieldByIndex(field.Index).Tag.Get("recorded") == "no" {
				node.Remove(field.Key)
			} else if node.Get(field.Key) != nil {
				spellAsJSON(node, field.Key, reflect.ValueOf(config).FieldByIndex(field.Index).Interface())
			}
		}
	}
	if address := node.Get("url"); address != nil { // only the run's own requests went there
		address.Text = queryOfURL.ReplaceAllString(withoutPasswords(address.Text), "")
	}
	text, kind := string(node.JSON()), node.Get("kind").String()
	if userInURL.MatchString(text) || (kind == "Secret" || kind == "ConfigMap") && readsSecrets.MatchString(text) {
		return ptr.To(withheldParams)
	}
	return &text
}

// spellAsJSON lets a param that has its own JSON form, such as a number or a map, keep it.
func spellAsJSON(params *userfile.Node, key string, value any) {
	if own, ok := value.(json.Marshaler); ok {
		data, _ := own.MarshalJSON() // what does not parse is caught by the replay's validation
		if spelt, err := (userfile.Parser{}).ParseOne(key, data); err == nil {
			params.Put(key, spelt)
		}
	}
}

func lines(expect []reports.Expectation) (all []string) {
	for _, e := range expect {
		all = append(all, e.String())
	}
	return all
}

// turn runs f on the loop as an entry of the journal, and waits for it.
func (s *Sources) turn(describe func() note, f func()) {
	s.env.Hub().Journal().Enter(s.turnFor(describe, f))
	s.loop.Do(func() {})
}

func (s *Sources) turnFor(describe func() note, f func()) hub.Turn {
	t := hub.Turn{Loop: s.loop, Run: f}
	if s.loop.Recorded() {
		t.Note = describe()
	}
	return t
}

// mark records a turn in which the loop has nothing to do.
func (s *Sources) mark(n note) {
	if s.loop.Recorded() {
		s.env.Hub().Journal().Enter(hub.Turn{Loop: s.loop, Run: func() {}, Note: n})
	}
}
