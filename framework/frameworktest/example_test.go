package frameworktest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/measurements/leases"
)

// exampleT stands in for a test's *testing.T, which an example lacks.
type exampleT struct{ testing.TB }

func (exampleT) Helper()                  {}
func (exampleT) Cleanup(func())           {}
func (exampleT) Context() context.Context { return context.Background() }

// An hour-long lease runs out in no time, and a measurement that cannot see does not pass.
func Example() {
	cluster := frameworktest.New(exampleT{})
	defer cluster.Env().Close()
	cluster.Apply(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "leader"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       ptr.To("web-0"),
			LeaseDurationSeconds: ptr.To(int32(3600)),
			RenewTime:            &metav1.MicroTime{Time: cluster.Now()},
		},
	})

	counter := leases.New(leases.Config{Namespace: "shop"})
	cluster.Start(counter)
	fmt.Println("valid:", counter.Counts().Valid)
	cluster.Advance(time.Hour)
	fmt.Println("valid:", counter.Counts().Valid)

	cluster.Disconnect()
	fmt.Println(cluster.Gather(counter).Verdict)
	// Output:
	// valid: 1
	// valid: 0
	// inconclusive
}
