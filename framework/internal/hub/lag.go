package hub

import (
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// noticeableLag is the delay from which an event's arrival is no longer taken as the time when it happened.
	noticeableLag   = 250 * time.Millisecond
	maxUnseenWrites = 1024
)

// lagEstimate is how far a stream's watch is behind the cluster. The stream's lock guards it.
//
// The hub knows when each of the run's own writes returned, and the version that the write was given.
// The time until the watch shows that version is the watch's lag.
type lagEstimate struct {
	// lastOwnWrite is the version of the run's latest write to an object that the stream selects.
	lastOwnWrite uint64
	// unseenWrites are the run's writes that the watch has not shown yet, oldest first.
	unseenWrites []ownWrite
	// lag is the latest noticeable lag. Events that arrive before lagUntil are taken to be that late.
	lag      time.Duration
	lagUntil time.Time
}

type ownWrite struct {
	version uint64
	at      time.Time
}

// expectWrite notes that the run has just written an object that the stream selects.
func (s *Stream) expectWrite(version uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version <= max(s.version, s.lastOwnWrite) {
		return
	}
	s.lastOwnWrite = version
	if len(s.unseenWrites) < maxUnseenWrites {
		s.unseenWrites = append(s.unseenWrites, ownWrite{version, s.hub.Now()})
	}
}

func (l *lagEstimate) forgetWritesUpTo(version uint64) {
	for len(l.unseenWrites) > 0 && l.unseenWrites[0].version <= version {
		l.unseenWrites = l.unseenWrites[1:]
	}
}

func (l *lagEstimate) setLag(lag time.Duration, until time.Time) {
	if lag >= noticeableLag {
		l.lag, l.lagUntil = lag, until
	}
}

// watchOpened notes how long the stream had no watch. The first events of the new watch may be that late.
func (s *Stream) watchOpened(unwatchedFor time.Duration, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setLag(unwatchedFor, now.Add(noticeableLag))
}

// newEvent gives an event the time at which it arrived, and says how late it may be.
// Three things can have held it up: a lack of CPU, the watch's lag, and a backlog, for which lateSince is set.
// The lock must be held.
func (s *Stream) newEvent(resourceVersion string, arrived, lateSince time.Time) Event {
	at := s.hub.journal.stamp(arrived)
	version := parseVersion(resourceVersion)
	// An event that comes before one of the run's writes is at least as late as that write.
	if len(s.unseenWrites) > 0 && version <= s.unseenWrites[0].version {
		lag := at.Sub(s.unseenWrites[0].at)
		s.hub.recordLag(lag)
		s.setLag(lag, at.Add(lag))
	}

	earliest := s.hub.starvation.earliest(at)
	if at.Before(s.lagUntil) {
		earliest = times.Min(earliest, at.Add(-s.lag))
	}
	if !lateSince.IsZero() {
		earliest = times.Min(earliest, lateSince)
	}
	if earliest.Before(at) {
		s.hub.recordLag(at.Sub(earliest))
	}
	return Event{At: at, Late: at.Sub(earliest), Version: version}
}
