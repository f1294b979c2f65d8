package kube

import "k8s.io/client-go/rest"

// Cluster is what gives a client its configuration.
type Cluster interface{ Config() *rest.Config }

// TokenHolder is a cluster that has bearer tokens as well as a client certificate.
type TokenHolder interface {
	// TokenConfig is of the certificate's user.
	TokenConfig() *rest.Config
	// ObserverConfig is of another user with the same rights.
	ObserverConfig() *rest.Config
}

// LoadConfig returns the configuration for a client that sends many requests. It prefers a token,
// because the API server verifies a client certificate anew for every request.
func LoadConfig(cluster Cluster) *rest.Config {
	if holder, ok := cluster.(TokenHolder); ok {
		return holder.TokenConfig()
	}
	return cluster.Config()
}

// ObserverConfig returns the configuration for measurements. It prefers a user of their own,
// because priority and fairness makes a user's requests wait behind that user's load.
func ObserverConfig(cluster Cluster) *rest.Config {
	if holder, ok := cluster.(TokenHolder); ok {
		return holder.ObserverConfig()
	}
	return cluster.Config()
}
