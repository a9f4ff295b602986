"""Every term that the pages explain in place, and the keys that they answer to."""

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.http import require_safe

from inspector.web.glossary import TERMS
from inspector.web.respond import page


@require_safe
def glossary(request: HttpRequest) -> HttpResponse:
    spelling = {"crc": "CRC", "kraft": "KRaft", "zookeeper": "ZooKeeper"}
    terms = [(spelling.get(term, term.capitalize()), meaning) for term, meaning in TERMS.items()]
    return page(request, "glossary.html", {"terms": terms})


urlpatterns = [path("glossary", glossary, name="glossary")]
