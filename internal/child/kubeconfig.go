package child

import (
	"os"

	"github.com/plimsoll/plimsoll/internal/redact"
)

// Cluster is what a command is given access to.
type Cluster interface {
	Kubeconfig() ([]byte, error)
}

// WriteKubeconfig gives a command a kubeconfig of its own in a private folder, as the command may change it, and returns the path.
// The redactor learns the credentials, as the command may print them.
func WriteKubeconfig(dir string, cluster Cluster, redactor *redact.Redactor) (string, error) {
	content, err := cluster.Kubeconfig()
	if err != nil {
		return "", err
	}
	redactor.AddNamed("kubeconfig", string(content))
	file, err := os.CreateTemp(dir, "kubeconfig-")
	if err != nil {
		return "", err
	}
	if _, err := file.Write(content); err != nil {
		_ = file.Close() // the first error says more
		return "", err
	}
	return file.Name(), file.Close()
}
