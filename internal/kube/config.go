package kube

import "k8s.io/client-go/rest"

// Cluster is what gives a client its configuration.
type Cluster interface{ Config() *rest.Config }

// TokenHolder is a cluster whose user has a bearer token as well as a client certificate.
type TokenHolder interface{ TokenConfig() *rest.Config }

// LoadConfig returns the configuration for a client that sends many requests. It prefers a token,
// because the API server verifies a client certificate anew for every request.
func LoadConfig(cluster Cluster) *rest.Config {
	if holder, ok := cluster.(TokenHolder); ok {
		return holder.TokenConfig()
	}
	return cluster.Config()
}
