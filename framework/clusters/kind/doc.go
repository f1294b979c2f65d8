// Package kind makes clusters with real kubelets, through sigs.k8s.io/kind, on Docker or Podman.
//
// Its clusters can stop nodes and control-plane components, add simulated nodes, read the
// components' metrics and collect logs. It never reads or writes the user's kubeconfig,
// and deletes only clusters that it created.
//
// Three environment variables describe the machine, so that scenarios need not:
//
//	KIND_EXPERIMENTAL_PROVIDER  docker or podman; default: the first that answers
//	PLIMSOLL_KIND_IMAGE         the node image, where the spec names none
//	PLIMSOLL_KIND_CONFIG        a kind configuration file, where the spec names none
package kind
