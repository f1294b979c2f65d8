package reactions

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
)

const stubTask = `{"apiVersion":"example.com/v1","kind":"Task","metadata":{"namespace":"n","name":"%d","uid":"u%[1]d","resourceVersion":"%d",` +
	`"labels":{"class":"small"}},"spec":{"wait":"200ms"},"status":{"phase":%q,"conditions":[{"type":"Admitted","status":"True"}]}}`

// stub serves one custom kind. Its watch sends what it is given, and it notes when each object is patched.
type stub struct {
	events  chan stubEvent
	patched []time.Time
	done    chan struct{}
}

type stubEvent struct {
	kind, phase string
	index       int
}

func (s *stub) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /apis/example.com/v1", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"kind":"APIResourceList","groupVersion":"example.com/v1","resources":[`+
			`{"name":"tasks","kind":"Task","namespaced":true,"verbs":["list","watch"]},{"name":"tasks/status","kind":"Task"}]}`)
	})
	mux.HandleFunc("GET /apis/example.com/v1/tasks", s.listOrWatch)
	mux.HandleFunc("PATCH /apis/example.com/v1/namespaces/n/tasks/{name}/status", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		index, _ := strconv.Atoi(r.PathValue("name"))
		s.patched[index] = time.Now()
		s.events <- stubEvent{"MODIFIED", "Finished", index}
		s.done <- struct{}{}
		fmt.Fprintf(w, stubTask, index, 1, "Finished")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	})
}

func (s *stub) listOrWatch(w http.ResponseWriter, r *http.Request) {
	if !r.URL.Query().Has("watch") {
		fmt.Fprint(w, `{"apiVersion":"example.com/v1","kind":"TaskList","metadata":{"resourceVersion":"1"},"items":[]}`)
		return
	}
	for version := 2; ; version++ {
		w.(http.Flusher).Flush()
		select {
		case e := <-s.events:
			fmt.Fprintf(w, `{"type":%q,"object":%s}`+"\n", e.kind, fmt.Sprintf(stubTask, e.index, version, e.phase))
		case <-r.Context().Done():
			return
		}
	}
}

// BenchmarkReact admits 1,000 objects a second for five seconds. It reports how long after its time each patch reached the server.
func BenchmarkReact(b *testing.B) {
	const count, period, delay, limit = 5000, time.Millisecond, 200 * time.Millisecond, 10 * time.Millisecond
	var lateness []time.Duration
	for b.Loop() {
		s := &stub{events: make(chan stubEvent, 2*count), patched: make([]time.Time, count), done: make(chan struct{}, count)}
		server := httptest.NewUnstartedServer(s.handler())
		server.EnableHTTP2 = true
		server.StartTLS()
		env, err := framework.NewEnv(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, framework.EnvOptions{})
		if err != nil {
			b.Fatal(err)
		}
		spec := specOf(b, `{apiVersion: example.com/v1, kind: Task, when: 'object.status.phase == "Admitted"', after: object.spec.wait,
          subresource: status, patch: {status: {phase: Finished, conditions: [{type: Finished, message: "$(object.metadata.name) ran"}]}}}`)
		if _, err := Start(b.Context(), env, spec, Options{}); err != nil {
			b.Fatal(err)
		}
		began, admitted := time.Now(), make([]time.Time, count)
		for i := range admitted {
			time.Sleep(time.Until(began.Add(time.Duration(i) * period)))
			admitted[i] = time.Now()
			s.events <- stubEvent{"ADDED", "Admitted", i}
		}
		for range count {
			<-s.done
		}
		for i, at := range s.patched {
			lateness = append(lateness, at.Sub(admitted[i])-delay)
		}
		env.Close()
		server.Close()
	}
	slices.Sort(lateness)
	p99 := lateness[len(lateness)*99/100]
	b.ReportMetric(lateness[len(lateness)/2].Seconds()*1000, "ms-late-p50")
	b.ReportMetric(p99.Seconds()*1000, "ms-late-p99")
	if lateness[0] < 0 || p99 > limit {
		b.Errorf("patches came from %s late, and %s at p99: want none early, and at most %s", lateness[0], p99, limit)
	}
}
