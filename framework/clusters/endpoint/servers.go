package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
)

// An API server renews its identity lease every 10 s, but the lease stays valid for an hour.
const liveRenewal = time.Minute

// LiveServers counts the API servers' identity leases that were renewed about as lately as any, so that no clock need be trusted.
func LiveServers(ctx context.Context, client rest.Interface) (int, error) {
	answer := client.Get().AbsPath("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases").SetHeader("Accept", "application/json").
		Param("labelSelector", "apiserver.kubernetes.io/identity=kube-apiserver").Do(ctx)
	text, _ := answer.Raw() // Error has the server's own words
	var leases coordinationv1.LeaseList
	if err := cmp.Or(answer.Error(), json.Unmarshal(text, &leases)); err != nil {
		return 0, err
	}
	var renewals []time.Time
	for _, lease := range leases.Items {
		if lease.Spec.RenewTime != nil {
			renewals = append(renewals, lease.Spec.RenewTime.Time)
		}
	}
	if len(renewals) == 0 {
		return 0, errors.New("no API server has an identity lease")
	}
	newest := slices.MaxFunc(renewals, time.Time.Compare)
	return len(slices.DeleteFunc(renewals, func(at time.Time) bool { return newest.Sub(at) > liveRenewal })), nil
}
