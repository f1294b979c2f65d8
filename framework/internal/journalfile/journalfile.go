// Package journalfile is the file format of a recording: a sequence of zstd frames, each with whole entries and a checksum.
// docs/architecture.md describes it.
package journalfile

import (
	"encoding/binary"
	"time"
)

const (
	magic = "plimsoll recording\n"
	// Version is the format that this release writes. It reads every earlier one too.
	// Version 2 added the entries of kind frameEnd, and version 3 those of kind Schema.
	Version = 3

	window = 1 << 20
	// maxEntry is well above the largest object that an API server stores.
	maxEntry = 16 << 20
	// A file may inflate to freeBytes and maxRatio times its own size. Real ones stay far below.
	freeBytes, maxRatio = 64 << 20, 2000
)

// Kind is what an entry tells. The numbers are part of the format.
type Kind byte

// The kinds. ID is a stream's, unless a loop's is named.
const (
	Cluster   Kind = iota + 1 // a cluster of the run
	Opened                    // a stream's cluster and query
	Put                       // an object, whole
	Deleted                   // an object's namespace, name and version
	State                     // whether a stream is synced, served, behind or refused
	Called                    // a request made for a stream
	Closed                    // the end of a stream
	Attached                  // a loop has subscribed to a stream
	Caught                    // a stream has caught up, at the checkpoint
	Proved                    // a stream is whole up to a version
	Listening                 // a loop listens to a topic
	Announced                 // an act on a topic
	Turn                      // what a loop did that came from no stream
	Lost                      // a loop was told something that is not in the recording
	Began                     // the run is about to act
	Finished                  // the run's steps and its last gathers are over
	Ended                     // the last entry, with the reason if it comes early
	Acted                     // the run's steps are over, and its last gathers begin
	frameEnd                  // a frame's number, from 0, by which a reader notices a missing frame
	Schema                    // the types of a stream's custom kind, from here on
	lastKind  = Schema
)

// Flags describe a Put or a Deleted.
type Flags byte

// The flags.
const (
	Protobuf Flags = 1 << iota
	Initial
	Partial
)

// Entry is one entry of the journal. Data is JSON, but for an object that travelled as protobuf.
type Entry struct {
	Kind  Kind
	Flags Flags
	ID    int
	At    time.Time
	// Late is how long before At a change may have happened.
	Late time.Duration
	Data []byte
}

// appendEntry gives the time as nanoseconds since the entry before.
func appendEntry(b []byte, e Entry, last int64) []byte {
	b = append(b, byte(e.Kind), byte(e.Flags))
	b = binary.AppendUvarint(b, uint64(e.ID))
	b = binary.AppendUvarint(b, uint64(e.At.UnixNano()-last))
	b = binary.AppendUvarint(b, uint64(e.Late))
	b = binary.AppendUvarint(b, uint64(len(e.Data)))
	return append(b, e.Data...)
}

// inflatesTooFar guards a reader against a small file that unpacks to a huge one.
func inflatesTooFar(inflated, packed int64) bool { return inflated > freeBytes+maxRatio*packed }

func appendFrameEnd(b []byte, number int) []byte {
	return appendEntry(b, Entry{Kind: frameEnd, ID: number, At: time.Unix(0, 0)}, 0)
}
