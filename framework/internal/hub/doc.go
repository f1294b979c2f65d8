// Package hub owns every watch of one cluster, and hands the events to measurements in one order.
//
// # The path of an event
//
//		API server ─► Feed ─► Stream ─► Subscription ─► Loop ─► the measurement's handler
//
//	  - A [Feed] fills a stream. On a live cluster the feed is a reflector, which lists and watches. In a replay the
//	    feed reads a recording, and in a unit test the test is the feed.
//	  - A [Stream] holds the current objects of one selection, and turns each change into an [Event].
//	    Subscriptions with the same [Key] share a stream.
//	  - The [Journal] gives each event its time, puts all the events of a run in one order, and records them.
//	    Its lock is also the lock of every stream, which is why streams and the journal are in one package.
//	  - A [Loop] queues the events of one measurement, and runs one handler at a time.
//
// # How the hub knows that it has missed nothing
//
// A stalled watch looks like a quiet one, so the hub keeps evidence of how far each stream has come.
//
//   - A version is a resourceVersion, read as a number. A stream's version is the highest up to which the stream
//     has had every event.
//   - A bookmark is a watch event with a version and no object. It says that the watch has sent every event up to
//     that version. The server sends one about two seconds before it ends a watch, so the reflector gets a bookmark
//     quickly by opening a short watch.
//   - A backlog is the events that happened before a watch was opened, and that the watch has yet to send.
//     They arrive late, and their events say so.
//   - A blind spell is a time in which a stream was behind the cluster. A lossy one, or gap, has lost states for good.
//   - To catch up is to wait until a stream has passed through the state that the cluster has now. That gives a [Mark].
//   - To prove a mark is to wait until the stream has had every event up to it, also of objects that came and went.
package hub
