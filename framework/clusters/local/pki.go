package local

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

const (
	adminUser = "plimsoll-admin"
	// adminGroup may do everything, through a binding. Unlike mastersGroup, it is subject to priority and fairness.
	adminGroup   = "plimsoll:cluster-admins"
	mastersGroup = "system:masters"
)

// identity is a user of the API server, and the kubeconfig file that holds its credentials.
type identity struct {
	file, user, group string
	// byToken is for the busy ones. The API server verifies a certificate anew for every request, and only looks a token up.
	byToken bool
}

func identities() []identity {
	return []identity{
		{file: adminKubeconfig, user: adminUser, group: adminGroup},
		{file: loadKubeconfig, user: adminUser, group: adminGroup, byToken: true},
		{file: observerKubeconfig, user: "plimsoll-observer", group: adminGroup, byToken: true},
		{file: supervisorKubeconfig, user: "plimsoll-supervisor", group: mastersGroup},
		{file: managerKubeconfig, user: "system:kube-controller-manager", group: mastersGroup, byToken: true},
		{file: schedulerKubeconfig, user: "system:kube-scheduler", group: mastersGroup, byToken: true},
		{file: kubeletKubeconfig, user: "kubelet", group: mastersGroup, byToken: true},
	}
}

// writeCredentials fills dir with the certificates, tokens and kubeconfig files that the command lines name.
func writeCredentials(dir, contextName, server string) error {
	ca, err := writeCertificates(dir)
	if err != nil {
		return err
	}
	var tokens []byte
	for _, id := range identities() {
		credentials, err := id.issue(ca)
		if err != nil {
			return err
		}
		if id.byToken {
			tokens = fmt.Appendf(tokens, "%s,%s,,%s\n", credentials.Token, id.user, id.group)
		}
		err = clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: server, CertificateAuthorityData: ca.CertPEM}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: credentials},
			Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
			CurrentContext: contextName,
		}, filepath.Join(dir, id.file))
		if err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, tokensFile), tokens, 0o600)
}

func (id identity) issue(ca *loopback.Credential) (*clientcmdapi.AuthInfo, error) {
	if id.byToken {
		return &clientcmdapi.AuthInfo{Token: rand.Text()}, nil
	}
	client, err := loopback.Issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: id.user, Organization: []string{id.group}},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca)
	if err != nil {
		return nil, err
	}
	return &clientcmdapi.AuthInfo{ClientCertificateData: client.CertPEM, ClientKeyData: client.KeyPEM}, nil
}

// writeCertificates writes the servers' certificates and keys, and returns the authority of the cluster's users.
// etcd has an authority of its own, so that a client certificate for the cluster does not open the store.
func writeCertificates(dir string) (*loopback.Credential, error) {
	save := func(name string, template *x509.Certificate, authority *loopback.Credential) (*loopback.Credential, error) {
		c, err := loopback.Issue(template, authority)
		if err != nil {
			return nil, err
		}
		return c, c.Save(dir, name)
	}
	ca, err := save("ca", loopback.Authority("plimsoll"), nil)
	if err != nil {
		return nil, err
	}
	etcdCA, err := save("etcd-ca", loopback.Authority("plimsoll-etcd"), nil)
	if err != nil {
		return nil, err
	}
	_, etcdErr := save("etcd", loopback.Server("etcd", x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth), etcdCA)
	_, servingErr := save("serving", loopback.Server("control-plane", x509.ExtKeyUsageServerAuth), ca)
	_, tokensErr := save("tokens", &x509.Certificate{Subject: pkix.Name{CommonName: "tokens"}}, nil)
	return ca, errors.Join(etcdErr, servingErr, tokensErr)
}
