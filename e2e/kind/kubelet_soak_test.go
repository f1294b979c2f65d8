//go:build kind

package kind_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/kind"
)

var _ = It("Soak: simulated pods end as real ones do, over many seeds", Label("soak"), func(ctx context.Context) {
	up("soak")
	cluster, err := kind.Attach(ctx, "soak", clusters.Options{})
	Expect(err).NotTo(HaveOccurred())
	o := newOracle(ctx, cluster)
	for seed := range uint64(25) {
		o.expectAgreement(ctx, seed)
	}
})
