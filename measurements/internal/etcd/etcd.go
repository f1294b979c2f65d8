// Package etcd measures the cluster's store by its own metrics.
package etcd

import (
	"cmp"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

const sizeFamily = "etcd_mvcc_db_total_size_in_bytes"

var sizeMetric = framework.MetricInfo{
	Name: "etcd.size.max", Unit: reports.Bytes, Better: reports.Lower,
	Doc: "The largest that the database was at any scrape.",
}

type histogram struct {
	family string
	metric framework.MetricInfo
}

func histograms() []histogram {
	of := func(family, name, doc string) histogram {
		metric := framework.MetricInfo{Name: "etcd." + name, Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Doc: doc}
		return histogram{"etcd_" + family + "_seconds", metric}
	}
	return []histogram{
		of("disk_backend_commit_duration", "commit", "A commit to the database."),
		of("disk_wal_fsync_duration", "fsync", "A flush of the log. The local cluster does not wait for the disk."),
		of("debugging_snap_save_total_duration", "snapshot", "Saving a snapshot."),
		of("network_peer_round_trip_time", "peer", "A round trip to another member."),
	}
}

// Metrics are those of [Fold].
func Metrics() []framework.MetricInfo {
	metrics := []framework.MetricInfo{sizeMetric}
	for _, h := range histograms() {
		metrics = append(metrics, h.metric)
	}
	return metrics
}

// Config is ClusterLoader2's.
type Config struct {
	WaitTime time.Duration `json:"waitTime" default:"1m" min:"0" doc:"Time between scrapes."`
}

// Validate reports what is wrong with the config.
func (c Config) Validate() error { return params.Validate(c) }

// Fold is skipped where etcd cannot be read at the start.
type Fold struct {
	poll   *fold.Source
	totals scrape.Totals
	size   float64
	unread string
}

func (m *Fold) Attach(sources *fold.Sources, config Config) error {
	*m = Fold{}
	families := []scrape.Family{{Name: sizeFamily}}
	for _, h := range histograms() {
		families = append(families, scrape.Family{Name: h.family, By: []string{}})
	}
	probe := scrape.Components(sources.Env(), cmp.Or(config.WaitTime, time.Minute), families, clusters.Etcd)
	m.poll = fold.Poll(sources, probe, m.onRound).Optional(time.Minute)
	return nil
}

func (m *Fold) onRound(r fold.Reading[scrape.Round]) {
	m.totals.Add(r.Value.Pages...)
	for _, page := range r.Value.Pages {
		m.size = max(m.size, page.Series[sizeFamily].Value)
	}
	if len(r.Value.Unread) > 0 {
		m.unread = r.Value.Unread[0]
		m.poll.Stop()
	}
}

func (m *Fold) Write(sheet *fold.Sheet, _ Config) {
	if m.unread != "" {
		sheet.Decide("", reports.Skipped, m.unread)
		return
	}
	sheet = sheet.From(m.poll)
	if m.size > 0 {
		sheet.Max(sizeMetric.Of(m.size, m.totals.Scrapes))
	}
	for _, h := range histograms() {
		for _, s := range m.totals.Increases(h.family) {
			sheet.OfHistogram().Duration(s.Buckets.Metrics(h.metric.Like())...)
		}
	}
	if stale := sheet.Coverage().Stale(); stale != nil {
		sheet.Doubt(stale.Error())
	} else if m.totals.Restarts > 0 {
		sheet.Doubt("etcd restarted, and some of its counts were lost")
	}
	sheet.Decide("", reports.Pass, "")
}
