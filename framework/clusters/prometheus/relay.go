package prometheus

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters/endpoint"
	"github.com/plimsoll/plimsoll/internal/exposition"
)

// accept prefers the formats in which a new counter can be given its zero.
const accept = "text/plain;version=0.0.4,application/openmetrics-text;version=1.0.0;q=0.5,*/*;q=0.1"

// job is one scrape config, with the way to find its targets.
type job struct {
	discover                       func(context.Context) ([]target, error)
	honorLabels                    bool
	relabelings, metricRelabelings []relabeling
}

type target struct {
	// instance tells it from the job's other targets.
	instance string
	labels   map[string]string
	get      endpoint.Get
	path     string
	// born is about when it came to be, if that is known.
	born time.Time
	// counters are the relay's to set.
	counters *counters
}

// check reads the target's page, and says what is wrong with it.
func (t target) check(ctx context.Context) error {
	body, err := t.get(ctx, t.path, accept)
	if err != nil {
		return err
	}
	defer body.Close()
	return exposition.Request{}.Read(body, exposition.FormatOf(body.ContentType), nil)
}

// relay tells Prometheus of the targets, and is its proxy for every scrape.
type relay struct {
	client     *endpoint.Client
	jobs       []job
	url, token string
	server     *http.Server
	began      time.Time

	mu sync.Mutex
	// targets are each job's latest, by ID.
	targets []map[string]target
}

// startRelay takes the URL at which Prometheus will listen.
func startRelay(config Config, server string) (*relay, error) {
	client, err := endpoint.NewClient(config.Cluster.Config(), config.Cluster)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{
		client: client,
		jobs:   jobsFor(config, client, server),
		url:    "http://" + listener.Addr().String(),
		token:  rand.Text(),
		began:  time.Now(),
	}
	r.targets = make([]map[string]target, len(r.jobs))
	mux := http.NewServeMux()
	mux.HandleFunc("GET /targets/{job}", r.serveTargets)
	mux.HandleFunc("GET /", r.serveScrape)
	r.server = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+r.token)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		mux.ServeHTTP(w, request)
	})}
	go func() { _ = r.server.Serve(listener) }() // it ends at close
	return r, nil
}

func (r *relay) close() {
	_ = r.server.Close() // there is nothing to save
	r.client.Close()
}

// refresh finds a job's targets, and returns them by ID.
func (r *relay) refresh(ctx context.Context, job int) (map[string]target, error) {
	found, err := r.jobs[job].discover(ctx)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	targets := map[string]target{}
	for _, t := range found {
		id := fmt.Sprintf("%d/%s%s", job, t.instance, t.path)
		t.counters = r.targets[job][id].counters
		if t.counters == nil {
			t.counters = newCounters()
			if t.born.After(r.began) {
				t.counters.absent = time.Now() // all that it has counted is the run's doing
			}
		}
		targets[id] = t
	}
	r.targets[job] = targets
	return targets, nil
}

func (r *relay) lookUp(id string) (target, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, targets := range r.targets {
		if t, ok := targets[id]; ok {
			return t, true
		}
	}
	return target{}, false
}

func (r *relay) serveTargets(w http.ResponseWriter, request *http.Request) {
	job, err := strconv.Atoi(request.PathValue("job"))
	if err != nil || job < 0 || job >= len(r.jobs) {
		http.NotFound(w, request)
		return
	}
	targets, err := r.refresh(request.Context(), job)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway) // Prometheus keeps those that it has
		return
	}
	type group struct {
		Targets []string          `json:"targets"`
		Labels  map[string]string `json:"labels"`
	}
	groups := []group{}
	for id, t := range targets {
		labels := maps.Clone(t.labels)
		labels[idLabel], labels["instance"], labels["__metrics_path__"] = id, t.instance, t.path
		groups = append(groups, group{[]string{r.url[len("http://"):]}, labels})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(groups) // Prometheus asks again
}

func (r *relay) serveScrape(w http.ResponseWriter, request *http.Request) {
	t, known := r.lookUp(request.URL.Query().Get("target"))
	if !known {
		http.NotFound(w, request)
		return
	}
	asked := time.Now()
	body, err := t.get(request.Context(), t.path, accept)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer body.Close()
	format := exposition.FormatOf(body.ContentType)
	if format == exposition.Text {
		body.ContentType = "text/plain; version=0.0.4" // Prometheus 3 refuses a page that names no format
	}
	w.Header().Set("Content-Type", body.ContentType)
	if err := t.counters.copy(w, body, format, asked); err != nil {
		panic(http.ErrAbortHandler) // half a page must not pass for a whole one
	}
}
