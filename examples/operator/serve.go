package main

import (
	"encoding/json"
	"log"
	"net/http"
	_ "net/http/pprof" // serves /debug/pprof
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type metrics struct {
	reconciles prometheus.Histogram
	depth      prometheus.Gauge
	admissions prometheus.Counter
	requests   *prometheus.CounterVec
}

func newMetrics() *metrics {
	return &metrics{
		reconciles: promauto.NewHistogram(prometheus.HistogramOpts{Name: "widget_reconcile_seconds", Help: "How long a reconcile takes."}),
		depth:      promauto.NewGauge(prometheus.GaugeOpts{Name: "widget_queue_depth", Help: "Widgets that wait for a worker."}),
		admissions: promauto.NewCounter(prometheus.CounterOpts{Name: "widget_admissions_total", Help: "Calls to the webhook."}),
		requests: promauto.NewCounterVec(
			prometheus.CounterOpts{Name: "rest_client_requests_total", Help: "Requests to the API server."},
			[]string{"code"},
		),
	}
}

func (m *metrics) countRequests(next http.RoundTripper) http.RoundTripper {
	return promhttp.InstrumentRoundTripperCounter(m.requests, next)
}

// serve listens on each address that is set. Every replica answers the webhook, leader or not.
func serve(o options, m *metrics) {
	if o.metricsAddress != "" {
		http.Handle("/metrics", promhttp.Handler())
		http.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
		go func() { log.Fatal(http.ListenAndServe(o.metricsAddress, nil)) }()
	}
	if o.webhookAddress != "" {
		certificate, key := filepath.Join(o.certDir, "tls.crt"), filepath.Join(o.certDir, "tls.key")
		go func() {
			log.Fatal(http.ListenAndServeTLS(o.webhookAddress, certificate, key, http.HandlerFunc(m.admit)))
		}()
	}
}

// admit refuses a Widget that has no colour.
func (m *metrics) admit(w http.ResponseWriter, r *http.Request) {
	m.admissions.Inc()
	var review admissionv1.AdmissionReview
	var widget struct{ Spec struct{ Colour string } }
	if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &widget) != nil {
		http.Error(w, "this is no review of a Widget", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: widget.Spec.Colour != ""}
	review.Request = nil
	if !review.Response.Allowed {
		review.Response.Result = &metav1.Status{Message: "a Widget needs a colour"}
	}
	_ = json.NewEncoder(w).Encode(review) // the API server reports a broken answer
}
