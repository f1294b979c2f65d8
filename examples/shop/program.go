package shop

import (
	"context"
	"flag"
	"log"
	"os"

	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// marker is the first argument of an executable that is started to be this operator.
const marker = "plimsoll-shop-operator"

// init turns the process into the operator if it was started as one, and otherwise does nothing.
// So the bundled scenario needs no program but the one that runs it, which may be a user's test binary.
func init() { //nolint:gochecknoinits // a test binary's main function cannot be asked to do this
	if len(os.Args) > 1 && os.Args[1] == marker {
		log.Fatal(serve(context.Background(), os.Args[2:]))
	}
}

// serve returns only with an error.
func serve(ctx context.Context, args []string) error {
	planted := noBug
	flags := flag.NewFlagSet(marker, flag.ContinueOnError)
	flags.Var(&planted, "bug", "the mistake to make")
	if err := flags.Parse(args); err != nil {
		return err
	}
	// A process step sets the variable. No default file is looked for.
	kubeconfig, err := clientcmd.LoadFromFile(os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	access := clientcmd.NewDefaultClientConfig(*kubeconfig, nil)
	config, err := access.ClientConfig()
	if err != nil {
		return err
	}
	config.QPS, config.Burst, config.UserAgent = 50, 100, "shop-operator"
	namespace, _, err := access.Namespace()
	if err != nil {
		return err
	}
	controller, err := newController(config, namespace, planted)
	if err != nil {
		return err
	}
	coordination, err := coordinationv1client.NewForConfig(config)
	if err != nil {
		return err
	}
	return lead(ctx, coordination.Leases(namespace), controller.run)
}
