"""Reading and searching a folder of documents."""

from cascade_nb.toolkits.documents.read_tool import document_tool as document_tool
