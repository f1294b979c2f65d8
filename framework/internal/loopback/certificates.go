package loopback

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Credential is a certificate and its key. They are ECDSA, which costs next to nothing to make.
type Credential struct {
	CertPEM, KeyPEM []byte

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Issue completes template and signs it with authority, or with its own key if that is nil.
func Issue(template *x509.Certificate, authority *Credential) (*Credential, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	if authority == nil {
		authority = &Credential{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.cert, &key.PublicKey, authority.key)
	if err != nil {
		return nil, err
	}
	c := &Credential{key: key, CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
	c.cert, err = x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	c.KeyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return c, err
}

// Save writes NAME.crt and NAME.key into dir.
func (c *Credential) Save(dir, name string) error {
	return errors.Join(
		os.WriteFile(filepath.Join(dir, name+".crt"), c.CertPEM, 0o600),
		os.WriteFile(filepath.Join(dir, name+".key"), c.KeyPEM, 0o600))
}

// Authority is the template of a certificate that signs others.
func Authority(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
}

// Server is the template of a certificate for a listener on loopback.
func Server(name string, usages ...x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		ExtKeyUsage: usages,
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
}
