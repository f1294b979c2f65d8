package processes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/transport"
)

// givenVariables are those that Plimsoll sets for a replica whose private folder is dir.
func givenVariables(dir string, replica int, ports map[string]int) map[string]string {
	variables := map[string]string{
		"KUBECONFIG": filepath.Join(dir, "kubeconfig"),
		"REPLICA":    strconv.Itoa(replica),
		"FILES_DIR":  filepath.Join(dir, "files"),
		// controller-runtime looks here, under TMPDIR, unless it is told otherwise.
		"CERT_DIR": filepath.Join(dir, "k8s-webhook-server", "serving-certs"),
	}
	for name, port := range ports {
		variables[portVariable(name)] = strconv.Itoa(port)
	}
	return variables
}

func portVariable(name string) string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// prepare writes all that one run of a replica reads, and returns its command.
func (r *replica) prepare(build *build, ports map[string]int, token string) (*exec.Cmd, error) {
	p := r.process
	dir := filepath.Join(build.dir, strconv.Itoa(r.index))
	variables := givenVariables(dir, r.index, ports)
	known := maps.Clone(variables)
	for name, value := range build.Env {
		known[name] = expand(value, variables)
	}
	for name, value := range build.Env {
		variables[name] = expand(value, known)
	}

	err := errors.Join(
		os.MkdirAll(variables["CERT_DIR"], 0o700),
		os.MkdirAll(variables["FILES_DIR"], 0o700),
		p.serving.Save(variables["CERT_DIR"], "tls"),
		os.WriteFile(filepath.Join(variables["CERT_DIR"], "ca.crt"), p.authority.CertPEM, 0o600),
		clientcmd.WriteToFile(p.kubeconfig(token), variables["KUBECONFIG"]))
	for file, content := range p.spec.Files {
		path := filepath.Join(variables["FILES_DIR"], file)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(expand(content, variables)), 0o600))
	}

	command := exec.Command(build.program)
	for _, argument := range build.Command[1:] {
		command.Args = append(command.Args, expand(argument, variables))
	}
	command.Dir = p.set.options.Dir
	// Inside a pod, these would send a client to that pod's own cluster.
	command.Env = slices.DeleteFunc(command.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "KUBERNETES_SERVICE_") || strings.HasPrefix(entry, "KUBERNETES_MASTER=")
	})
	command.Env = append(command.Env, "TMPDIR="+dir)
	for name, value := range variables {
		command.Env = append(command.Env, name+"="+value)
	}
	return command, err
}

// kubeconfig leads to the process's proxy, which knows a replica by its token.
func (p *Process) kubeconfig(token string) clientcmdapi.Config {
	name := p.spec.Name
	accountNamespace, _, _ := strings.Cut(p.spec.ServiceAccount, "/")
	namespace := cmp.Or(accountNamespace, p.set.options.Namespace)
	return clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: p.proxy.URL(), CertificateAuthorityData: p.authority.CertPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}
}

// asServiceAccount returns a configuration with an account's own token and none of the run's credentials.
func asServiceAccount(ctx context.Context, config *rest.Config, account string) (*rest.Config, error) {
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	name, _ := ParseName(account) // validated
	request := func(ctx context.Context) (*oauth2.Token, error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		granted, err := core.ServiceAccounts(name.Namespace).CreateToken(ctx, name.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err != nil {
			return nil, fmt.Errorf("getting a token for ServiceAccount %s: %w", account, err)
		}
		return &oauth2.Token{AccessToken: granted.Status.Token, Expiry: granted.Status.ExpirationTimestamp.Time}, nil
	}
	first, err := request(ctx)
	if err != nil {
		return nil, err
	}
	renew := tokenSource(func() (*oauth2.Token, error) { return request(context.WithoutCancel(ctx)) })
	own := rest.AnonymousClientConfig(config)
	own.Wrap(transport.TokenSourceWrapTransport(oauth2.ReuseTokenSourceWithExpiry(first, renew, 5*time.Minute)))
	return own, nil
}

type tokenSource func() (*oauth2.Token, error)

func (f tokenSource) Token() (*oauth2.Token, error) { return f() }
