package local

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// writeCredentials fills dir with the certificates and kubeconfig files that the command lines name.
// etcd has an authority of its own, so that a client certificate for the cluster does not open the store.
func writeCredentials(dir, contextName, server string) error {
	save := func(name string, template *x509.Certificate, authority *loopback.Credential) (*loopback.Credential, error) {
		c, err := loopback.Issue(template, authority)
		if err != nil {
			return nil, err
		}
		return c, c.Save(dir, name)
	}
	ca, err := save("ca", loopback.Authority("plimsoll"), nil)
	if err != nil {
		return err
	}
	etcdCA, err := save("etcd-ca", loopback.Authority("plimsoll-etcd"), nil)
	if err != nil {
		return err
	}
	_, etcdErr := save("etcd", loopback.Server("etcd", x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth), etcdCA)
	_, servingErr := save("serving", loopback.Server("control-plane", x509.ExtKeyUsageServerAuth), ca)
	_, tokensErr := save("tokens", &x509.Certificate{Subject: pkix.Name{CommonName: "tokens"}}, nil)
	if err := errors.Join(etcdErr, servingErr, tokensErr); err != nil {
		return err
	}
	for file, user := range map[string]string{
		adminKubeconfig:   "plimsoll-admin",
		managerKubeconfig: "system:kube-controller-manager",
		schedKubeconfig:   "system:kube-scheduler",
		kwokKubeconfig:    "kwok",
	} {
		client, err := loopback.Issue(&x509.Certificate{
			Subject:     pkix.Name{CommonName: user, Organization: []string{"system:masters"}},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}, ca)
		if err != nil {
			return err
		}
		err = clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: server, CertificateAuthorityData: ca.CertPEM}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: {ClientCertificateData: client.CertPEM, ClientKeyData: client.KeyPEM}},
			Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
			CurrentContext: contextName,
		}, filepath.Join(dir, file))
		if err != nil {
			return err
		}
	}
	return nil
}
