package leases_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/leases"
)

// BenchmarkRenewal times one decoded renewal through the hub and the counter.
func BenchmarkRenewal(b *testing.B) {
	const batch = 1000
	for _, size := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			cluster, counter := frameworktest.New(b), leases.New(leases.Config{})
			cluster.Start(counter)
			turn := 0
			prepare := func(n int) func() {
				cluster.Advance(10 * time.Second * time.Duration(n) / time.Duration(size))
				objects := make([]frameworktest.Object, n)
				for i := range objects {
					name := fmt.Sprint("server-", turn%size)
					objects[i] = held(name, name, cluster.Now())
					turn++
				}
				return cluster.Prepare(objects...)
			}
			prepare(size)()
			b.ReportAllocs()
			b.ResetTimer()
			for done := 0; done < b.N; done += batch {
				b.StopTimer()
				deliver := prepare(min(batch, b.N-done))
				b.StartTimer()
				deliver()
			}
			if got := counter.Counts().Valid; got != size {
				b.Fatalf("valid is %d", got)
			}
		})
	}
}
